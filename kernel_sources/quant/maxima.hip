// The largest finite magnitude in each workgroup's share of a tensor. It reads from the end to the start, so
// that the launch which then quantizes the tensor finds the start still in the cache.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/quant/largest_magnitude.h"
#include "kernel_sources/quant/quant_args.h"

namespace sglk {

template <class T, bool kAligned>
SGLK_DEVICE void partial_maxima(const MaximaArgs& args) {
  constexpr int kItem = kAligned ? Pack<T>::kSize : 1, kInFlight = kAligned ? 4 : 16;
  SGLK_SHARED WaveResults<u32, kMaximaThreads> lds;
  const u32 thread = block_index() * kMaximaThreads + thread_index(), items = args.items.value();
  u32 row = thread / args.items, item = thread % args.items;  // counted from the end
  LargestMagnitude<T> own(false);
  while (row < args.rows) {
    Pack<const T*, kInFlight> addresses;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const T* start = args.input.at<T>(args.rows - 1 - minimum(row, args.rows - 1), 0);
      addresses[i] = start + u64{items - 1 - item} * kItem;
      item += args.items_per_step;
      row += args.rows_per_step + (item >= items);
      item -= item >= items ? items : 0;
    }
    issue_loads();
    const auto loaded = map([](const T* address) { return load_pack<kItem>(address); }, addresses);
    issue_loads();
    own.include(bit_cast<Pack<u32, sizeof(loaded) / sizeof(u32)>>(loaded));
  }
  const u32 largest = block_reduce(own.bits(), Maximum{}, lds);
  if (thread_index() == 0) store(args.partial_maxima + block_index(), largest);
}

// The scale of a tensor with no elements.
SGLK_DEVICE void store_floor_scale(const Fp8Output& out) {
  store(out.scales.at<float>(0, 0), scale_for(0.0F, out));
}

}  // namespace sglk
