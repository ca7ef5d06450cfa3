#include "runtime/ops/topk/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/support/report.h"

namespace sglk {
namespace {

constexpr int kNarrow = 256, kMedium = kTopkSplitThreads, kWide = 1024;  // threads
constexpr int kCandidateBytes = sizeof(float) + sizeof(u32);
constexpr TopkSplit kNoSplit{.mailboxes = nullptr, .parts = 1, .quota = 0, .run_shift = 0};

int whole_packs(int scores) {
  return scores / kTopkPackScores * kTopkPackScores;
}

bool fits_in_tile(const TopkShape& shape, int threads) {
  return shape.width + (shape.aligned ? 0 : kTopkPackScores - 1) <= topk_tile_scores(threads);
}

// A part's share of the best k, with a margin for when they come in whole runs.
int quota_with_margin(int k, int parts, int run_shift, double deviations) {
  const double share = static_cast<double>(k) / parts;
  const int run = kTopkPackScores << run_shift;
  return static_cast<int>(share + deviations * std::sqrt(share * run)) + 2 * run;
}

// The most parts, and then the longest runs, that leave a safe margin. Long runs suit the caches, and short
// ones split a cluster of high scores evenly. There is a CU for each part, so that all can run at once.
TopkSplit plan_split(const TopkShape& shape, const TopkGpu& gpu) {
  constexpr int kShortestRunShift = 1, kLongestRunShift = 3;
  constexpr double kMinDeviations = 3, kAmpleDeviations = 4;
  for (int parts = static_cast<int>(std::min<int64_t>(gpu.compute_units / shape.rows, gpu.max_parts));
       parts > 1; --parts) {
    const int room = kTopkSplitCandidates / parts - 1;  // each also sends its threshold
    for (int run_shift = kLongestRunShift; run_shift >= kShortestRunShift; --run_shift) {
      if (quota_with_margin(shape.k, parts, run_shift, kMinDeviations) > room) continue;
      const int quota = std::min(quota_with_margin(shape.k, parts, run_shift, kAmpleDeviations), room);
      return {.mailboxes = nullptr,
              .parts = static_cast<u32>(parts),
              .quota = static_cast<u32>(whole_packs(quota)),
              .run_shift = static_cast<u32>(run_shift)};
    }
  }
  return kNoSplit;
}

TopkPlan plan_short_rows(const TopkShape& shape, int threads) {
  return {.threads = threads,
          .long_rows = false,
          .buffer_capacity = 0,
          .buffers_scores = false,
          .lds_bytes = static_cast<int>(std::bit_ceil(round_up(shape.k * sizeof(u32), kPackBytes))),
          .split = kNoSplit};
}

// The larger the buffer, the more seldom it has to be cut back. But it matters more that workgroups can share
// a CU, where there are rows for them and LDS for the least buffer of each.
TopkPlan plan_long_rows(const TopkShape& shape, const TopkGpu& gpu) {
  constexpr int kMinLdsBytes = kTopkStaticLdsBytes + 2 * kTopkMaxK * kCandidateBytes;
  static_assert(kTopkSplitCandidates <= 2 * kTopkMaxK);
  if (gpu.lds_budget < kMinLdsBytes) {
    fail("this GPU leaves top-k ", gpu.lds_budget, " bytes of LDS, too few for rows of ", shape.width,
         " scores");
  }
  const int unit_lds_bytes = std::max(gpu.unit_lds_bytes, gpu.lds_budget);
  const auto fitting = [&](int candidate_bytes) {
    return unit_lds_bytes / (kTopkStaticLdsBytes + std::max(2 * shape.k, kTopkMaxK) * candidate_bytes);
  };
  const int wanted = static_cast<int>(std::min<int64_t>(
      {ceil_div(shape.rows, gpu.compute_units), gpu.blocks_per_cu, kTopkThreadsPerUnit / kNarrow}));
  const bool buffers_scores = (wanted == 1 || fitting(kCandidateBytes) > 1);
  const int candidate_bytes = buffers_scores ? kCandidateBytes : sizeof(u32);
  const int sharers = std::min(wanted, fitting(candidate_bytes));
  const int threads = sharers > kTopkThreadsPerUnit / kMedium ? kNarrow : kMedium;
  const int room = std::min(gpu.lds_budget, unit_lds_bytes / sharers) - kTopkStaticLdsBytes;
  const int capacity = whole_packs(std::min(room / candidate_bytes, topk_tile_scores(threads)));
  return {.threads = threads,
          .long_rows = true,
          .buffer_capacity = capacity,
          .buffers_scores = buffers_scores,
          .lds_bytes = capacity * candidate_bytes,
          .split = plan_split(shape, gpu)};
}

}  // namespace

TopkPlan plan_topk(const TopkShape& shape, const TopkGpu& gpu) {
  // With many rows, small workgroups overlap one row's loads with another's arithmetic.
  const bool many_rows = shape.rows > 2 * int64_t{gpu.compute_units};
  if (many_rows && fits_in_tile(shape, kNarrow)) return plan_short_rows(shape, kNarrow);
  if (fits_in_tile(shape, kMedium)) return plan_short_rows(shape, kMedium);
  if (!many_rows && fits_in_tile(shape, kWide)) return plan_short_rows(shape, kWide);
  return plan_long_rows(shape, gpu);
}

}  // namespace sglk
