// Where a request's rows start in a full mask depends on the lengths of all requests before it. Each
// workgroup adds those up for itself, which is quicker than a second launch.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/speculative/forest.h"

namespace sglk {

// The steps are apart so that other work can hide their latency. Every thread takes each of them.
template <class Count>
class EarlierLengths {
 public:
  struct WaveSums {
    Count before_block;
    Count inside_block;
  };

  // The host sizes workgroups so that the first round is nearly always the only one.
  SGLK_DEVICE void load_share(const BuildTreeArgs& args) {
    const u32 first_request = block_index() * args.forest.requests_per_team;
    u32 request = thread_index();
#pragma unroll
    for (int i = 0; i < kLengthsInFlight; ++i, request += args.threads) {
      const Count length = load(args.lengths + minimum(request, first_request));
      share_ += request < first_request ? length : 0;
    }
#pragma unroll 1
    for (; request < first_request; request += args.threads) share_ += load(args.lengths + request);
  }

  SGLK_DEVICE void publish(const Seat& seat, Count length, WaveSums* lds) {
    const Count up_to_here = wave_inclusive_sum(seat.node == 0 ? length : Count{0});
    const Count before_block = wave_reduce(share_, Sum{});
    if (lane_index() == kWaveSize - 1) lds[wave_index()] = {before_block, up_to_here};
    inside_wave_ = up_to_here - length;
  }

  // After a barrier.
  SGLK_DEVICE Count total(u32 threads, const WaveSums* lds) const {
    const WaveSums sums = lane_index() < threads / kWaveSize ? lds[lane_index()] : WaveSums{};
    const Count inside_block = lane_index() < wave_index() ? sums.inside_block : 0;
    return wave_reduce(sums.before_block + inside_block, Sum{}) + inside_wave_;
  }

 private:
  Count share_ = 0;
  Count inside_wave_ = 0;
};

}  // namespace sglk
