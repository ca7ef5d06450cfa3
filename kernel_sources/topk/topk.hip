// The positions of the k best scores of each row, exactly. Workgroup (x, y) is member y of row x's team.
#include "kernel_sources/topk/report.h"
#include "kernel_sources/topk/team.h"

namespace sglk {
namespace topk {

// A row is cut short at `reach` and where the scores end, unless it is too short for them to be read.
SGLK_DEVICE Window window_of(const TopkArgs& args, u32 row, i32 given_length, u32 start, u32 reach) {
  start = minimum(start, args.width);
  u32 length = minimum<u32>(maximum(given_length, 0), reach);
  if (length > args.k) length = minimum(length, args.width - start);
  return {args.scores + row * args.score_stride + uniform(start), uniform(length)};
}

// Points `list` to the best positions. Returns false if another workgroup has them.
template <int kThreads>
SGLK_DEVICE bool select_in_row(const TopkArgs& args, const Window& window, u32*& list) {
  struct Lds {
    typename Pool<kThreads>::Lds pool;
    Team<kThreads> team;
    u32 highest_floor;
  };
  static_assert(sizeof(Lds) + sizeof(Reporter<kThreads>) <= kTopkStaticLdsBytes);
  SGLK_SHARED Lds lds;

  enum class Stage { kOwnShare, kTeamsCandidates, kWholeRow };
  Stage stage = Stage::kWholeRow;
  Share share{thread_index(), kThreads};
  if (kThreads == kTopkTeamThreads && args.team.members > 1 && window.packs > kThreads * Tile::kPacks) {
    const Team<kThreads> team(args.team, block_index(), block_index_y(), window);
    stage = Stage::kOwnShare;
    share = team.share();
    if (thread_index() == 0) {
      lds.team = team;
      lds.highest_floor = 0;
    }
    block_barrier();
  } else if (block_index_y() > 0) {
    return false;
  }

  // One loop for all stages, so that `sift` is compiled once.
  Pool<kThreads> pool(window, args.pool_capacity, lds.pool);
#pragma unroll 1
  for (;;) {
    const bool on_share = stage == Stage::kOwnShare;
    list = pool.sift(share, on_share ? args.team.quota : args.k, on_share ? Yield::kCandidates : Yield::kList,
                     [&] {
                       if (on_share && block_index_y() == 0) uniform(lds.team).empty_mailbox();
                     });
    if (on_share) {
      const Team<kThreads> team = uniform(lds.team);
      if (block_index_y() > 0) {
        team.send(pool);
        return false;
      }
      stage = Stage::kTeamsCandidates;
      if (team.gather(pool, lds.highest_floor)) continue;
    } else if (stage == Stage::kWholeRow || pool.floor() >= uniform(lds.highest_floor)) {
      return true;
    }
    block_barrier();
    stage = Stage::kWholeRow;
    share = {fresh_thread_index(), kThreads};
    pool.start_row();
  }
}

}  // namespace topk

// Without `kLongRows`, every row fits in a tile.
template <int kThreads, bool kLongRows>
SGLK_DEVICE void select_top_k(const TopkArgs& args) {
  using namespace topk;
  const u32 row = block_index();
  const i32 given_length = load(args.lengths + row);
  const u32 start = args.starts ? load(args.starts + row) : 0;
  Reporter<kThreads> reporter(args.report, row, args.k);
  const Window window = window_of(args, row, given_length, start, reporter.reach());
  const u32 length = window.length;

  u32* list = dynamic_lds<u32>();
  if constexpr (kLongRows) {
    // Like the team, it waits in LDS, as the selection needs all the scalar registers.
    SGLK_SHARED Reporter<kThreads> parked;
    if (thread_index() == 0) parked = reporter;
    if (length > args.k) {
      if (!select_in_row<kThreads>(args, window, list)) return;
    } else {
      if (block_index_y() > 0) return;
      block_barrier();
    }
    reporter = parked;
  } else if (length > args.k) {
    SGLK_SHARED Selector<kThreads> selector;
    selector.select(Tile::of_row(window, thread_index(), kThreads), args.k, list);
  }
  reporter.store_row(list, args.k, length);
}

}  // namespace sglk
