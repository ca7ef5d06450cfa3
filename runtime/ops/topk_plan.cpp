#include "runtime/ops/topk_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/support/report.h"

namespace sglk {
namespace {

constexpr int kCandidateBytes = sizeof(float) + sizeof(u32);
constexpr TopkTeam kAlone{.mailboxes = nullptr, .members = 1, .quota = 0, .run_shift = 0};

int whole_packs(int scores) {
  return scores / kTopkPackScores * kTopkPackScores;
}

bool fits_in_tile(const TopkShape& shape, int threads) {
  return shape.width + (shape.aligned ? 0 : kTopkPackScores - 1) <= topk_tile_scores(threads);
}

// A team has at most one workgroup for each CU, so that all its members can run at once.
TopkTeam plan_team(const TopkShape& shape, int compute_units) {
  constexpr int64_t kMostMembers = 16;
  const int members = static_cast<int>(std::min(compute_units / shape.rows, kMostMembers));
  if (members < 2) return kAlone;

  // Long runs suit the caches, and short ones split a cluster of high scores evenly. A smaller team has more
  // to spare in each quota, and so can afford longer runs.
  const int run_shift = members > 8 ? 1 : members > 4 ? 2 : 3;
  const int run = kTopkPackScores << run_shift;

  // A member's share of the best k, and a margin of some standard deviations for when they come in whole
  // runs.
  constexpr double kDeviations = 4;
  const double share = static_cast<double>(shape.k) / members;
  const int quota = static_cast<int>(share + kDeviations * std::sqrt(share * run)) + 2 * run;
  return {.mailboxes = nullptr,
          .members = static_cast<u32>(members),
          .quota = static_cast<u32>(whole_packs(std::min(quota, kTopkTeamCandidates / members))),
          .run_shift = static_cast<u32>(run_shift)};
}

}  // namespace

TopkPlan plan_topk(const TopkShape& shape, int compute_units, int lds_budget) {
  if (fits_in_tile(shape, kTopkWideThreads)) {
    // Smaller workgroups overlap one row's loads with another's arithmetic, once there are rows enough.
    const bool narrow = shape.rows > 2 * int64_t{compute_units} && fits_in_tile(shape, kTopkNarrowThreads);
    return {.threads = narrow ? kTopkNarrowThreads : kTopkWideThreads,
            .long_rows = false,
            .pool_capacity = shape.k,
            .lds_bytes = static_cast<int>(std::bit_ceil(round_up(shape.k * sizeof(u32), kPackBytes))),
            .team = kAlone};
  }

  // The larger the pool, the more seldom it has to be cut back.
  const int room = (lds_budget - topk_static_lds_bytes(kTopkWideThreads)) / kCandidateBytes;
  const int capacity = whole_packs(std::min(room, topk_tile_scores(kTopkWideThreads)));
  if (capacity < std::max(2 * shape.k, kTopkTeamCandidates)) {
    fail("this GPU leaves top-k ", lds_budget, " bytes of LDS, too few for rows of ", shape.width, " scores");
  }
  return {.threads = kTopkWideThreads,
          .long_rows = true,
          .pool_capacity = capacity,
          .lds_bytes = capacity * kCandidateBytes,
          .team = plan_team(shape, compute_units)};
}

}  // namespace sglk
