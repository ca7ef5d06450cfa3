// The positions of the k best scores of each row, exactly. Workgroup (x, y) is member y of row x's team.
#include "kernel_sources/topk/report.h"
#include "kernel_sources/topk/team.h"

namespace sglk {
namespace topk {

// Lists the best positions at the start of dynamic LDS.
template <int kThreads>
SGLK_DEVICE void select_in_tile(const Window& window, u32 k) {
  static_assert(sizeof(Selector<kThreads>) <= topk_static_lds_bytes(kThreads));
  SGLK_SHARED Selector<kThreads> selector;
  selector.select(Tile::of_row(window, thread_index(), kThreads), k, dynamic_lds<u32>());
}

// Points `list` to the best positions. Returns false if another workgroup has them.
template <int kThreads>
SGLK_DEVICE bool select_in_row(const TopkArgs& args, const Window& window, u32*& list) {
  struct Lds {
    typename Pool<kThreads>::Lds pool;
    Team<kThreads> team;
    u32 highest_floor;
  };
  static_assert(sizeof(Lds) + sizeof(Reporter<kThreads>) <= topk_static_lds_bytes(kThreads));
  SGLK_SHARED Lds lds;

  enum class Stage { kOwnShare, kTeamsCandidates, kWholeRow };
  Stage stage = Stage::kWholeRow;
  Share share{thread_index(), kThreads};
  const Team<kThreads> new_team(args.team, block_index(), block_index_y(), window);
  if (args.team.members > 1 && window.packs > kThreads * Tile::kPacks) {
    stage = Stage::kOwnShare;
    share = new_team.share();
    if (thread_index() == 0) {
      lds.team = new_team;
      lds.highest_floor = 0;
    }
    block_barrier();
  } else if (block_index_y() > 0) {
    return false;
  }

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
  const u32 start = args.starts ? minimum<u32>(load(args.starts + row), args.width) : 0;
  Reporter<kThreads> reporter(args.report, row, args.k);

  // A row is cut short where the table or the scores end. One of at most k reads no scores.
  u32 length = minimum<u32>(maximum(given_length, 0), reporter.reach());
  if (length > args.k) length = minimum(length, args.width - start);
  length = uniform(length);

  const Window window(args.scores + row * args.score_stride + uniform(start), length);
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
    select_in_tile<kThreads>(window, args.k);
  }
  reporter.store_row(list, args.k, length);
}

}  // namespace sglk
