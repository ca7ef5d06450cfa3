// Quantizes a few aligned rows to FP8, each with several workgroups. They cannot wait for one another, so
// each finds the whole row's maximum for itself, which is cheap, and then converts one run for each of its
// lanes. A small tensor with one scale is such a row.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/quant/largest_magnitude.h"
#include "kernel_sources/quant/quant_args.h"

namespace sglk {

template <class T>
SGLK_DEVICE void quantize_spread_rows(const QuantArgs& args) {
  constexpr int kPackSize = Pack<T>::kSize;
  using Batch = Pack<u32, kSpreadBatch * Pack<u32>::kSize>;
  const RowGroup<kWholeWorkgroup> group(args.grid);
  const Fp8Output& out = args.out;
  const T* const input = args.input.at<T>(group.row, 0);
  const u32 column = (block_index_y() * group.lanes + group.lane) * kRunLength;
  const auto own = load_pack<kRunLength>(offset_by(input, minimum(column, args.width - kRunLength)));

  const auto load_batch = [&](u32 batch) {
    Pack<Pack<T>, kSpreadBatch> packs;
#pragma unroll
    for (u32 i = 0; i < kSpreadBatch; ++i) {
      const u32 start = ((batch * kSpreadBatch + i) * group.lanes + group.lane) * kPackSize;
      packs[i] = load_pack<kPackSize>(offset_by(input, minimum(start, args.width - kPackSize)));
    }
    return bit_cast<Batch>(packs);
  };
  const bool is_long = args.width > kSpreadBatch * kMaxRowLanes * kPackSize;
  const auto first = load_batch(0);
  Batch second;
  if (is_long) second = load_batch(1);
  issue_loads();
  LargestMagnitude<T> largest(out.scaling != Scaling::kPerTensor);
  largest.include(first);
  if (is_long) largest.include(second);

  const float scale = scale_for(bit_cast<float>(row_reduce(group, largest.bits(), Maximum{})), out);
  const auto codes = fp8_at_usual_limit(widen(own), fast_reciprocal(scale), out.encoding.format,
                                        out.scaling != Scaling::kPerTensor);
  if (column < args.width) store_pack(offset_by(out.codes + u64{group.row} * args.width, column), codes);
  if (column == 0) store(out.scales.at<float>(group.row, 0), scale);
}

}  // namespace sglk
