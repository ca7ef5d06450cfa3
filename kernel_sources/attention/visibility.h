// Which keys of one list, the cached or the new, a lane's queries see.
#pragma once

#include "kernel_sources/attention/schedule.h"
#include "kernel_sources/common/block.h"
#include "kernel_sources/common/tile.h"

namespace sglk {

template <int kKeySteps>
using Scores = Pack<tile::Fragment<Floats<tile::kRunValues>>, kKeySteps>;

class Visibility {
 public:
  // `tokens` are those of the lane's own rows, and the workgroup's lie from `first_token` to `last_token`.
  SGLK_DEVICE Visibility(const AttentionArgs& args, const Request& request, bool is_new,
                         const Pack<u32, tile::kOwnXs>& tokens, i32 first_token, i32 last_token)
      : has_mask_(is_new && args.mask) {
    const i32 last_key = request.keys(is_new) - 1, before = is_new ? 0 : request.cached;
    const auto first_of = [&](i32 token) { return maximum(token - args.scoring.window + before, 0); };
    const auto last_of = [&](i32 token) { return is_new && !has_mask_ ? token : last_key; };
    first_ = map(first_of, tokens);
    last_ = map(last_of, tokens);
    first_seen = first_of(first_token);
    end_of_seen = last_of(last_token) + 1;
    first_seen_by_all_ = first_of(last_token);
    end_of_seen_by_all_ = has_mask_ ? 0 : last_of(first_token) + 1;
    if (has_mask_) read_mask(args, request, tokens);
  }

  template <int kKeySteps>
  SGLK_DEVICE void hide(Scores<kKeySteps>& scores, u32 first_key) const {
    if (first_key >= first_seen_by_all_ && first_key + kKeySteps * tile::kDepth <= end_of_seen_by_all_)
      return;
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
#pragma unroll
      for (int r = 0; r < tile::kFragmentRuns; ++r) {
        const u32 seen = seen_in_run(first_key + step * tile::kDepth, r);
#pragma unroll
        for (int i = 0; i < tile::kRunValues; ++i)
          scores[step][r][i] = seen >> i & 1 ? scores[step][r][i] : -infinity();
      }
    }
  }

  // By any of the workgroup's rows.
  u32 first_seen;
  u32 end_of_seen;

 private:
  static SGLK_DEVICE u32 first_of_run(u32 first_of_step, int r) {
    return first_of_step + tile::fragment_quarter(r, fresh_lane_index()) * tile::kRunValues;
  }

  // A bit for each key.
  SGLK_DEVICE u32 seen_in_run(u32 first_of_step, int r) const {
    const auto below = [&](i32 key) {
      return (1U << minimum(maximum(key - static_cast<i32>(first_of_run(first_of_step, r)), 0),
                            tile::kRunValues)) -
             1;
    };
    const int own = tile::own_x_of_run(r);
    const u32 masked = mask_ >> (first_of_step / tile::kDepth % 2 * 2 + r) * tile::kRunValues;
    return below(last_[own] + 1) & ~below(first_[own]) & masked;
  }

  SGLK_DEVICE void read_mask(const AttentionArgs& args, const Request& request,
                             const Pack<u32, tile::kOwnXs>& tokens) {
    const u64 first = load_constant(args.mask_indptr + request.index) + request.cached;
    mask_ = 0;
#pragma unroll 1
    for (u32 step = 0; step * tile::kDepth < request.fresh; ++step) {
#pragma unroll
      for (int r = 0; r < tile::kFragmentRuns; ++r) {
        const u64 run = first + u64{tokens[tile::own_x_of_run(r)]} * (request.cached + request.fresh) +
                        first_of_run(step * tile::kDepth, r);
        const auto bytes = tile::generate<tile::kRunValues>(
            [&](int i) { return u32{load(args.mask + minimum(run + i, args.last_of_mask))}; });
#pragma unroll
        for (int i = 0; i < tile::kRunValues; ++i)
          mask_ |= minimum(bytes[i], 1U) << ((2 * step + r) * tile::kRunValues + i);
      }
    }
  }

  bool has_mask_;
  u32 first_seen_by_all_;
  u32 end_of_seen_by_all_;
  Pack<i32, tile::kOwnXs> first_;
  Pack<i32, tile::kOwnXs> last_;
  u32 mask_ = ~0U;  // a byte for each run of the first two steps
};

}  // namespace sglk
