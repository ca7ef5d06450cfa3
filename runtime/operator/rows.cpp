#include "runtime/operator/rows.h"

#include <bit>

namespace sglk {

TileLayout::TileLayout(int64_t width, bool aligned, Runs wanted, const Target& target, int min_lanes)
    : TileLayout(end_to_end(std::min(width, kMaxWidth), aligned, wanted.narrow)) {
  if (lanes <= kMaxNarrowLanes) {
    lanes = std::bit_ceil<unsigned>(std::max(lanes, min_lanes));
    return;
  }
  wide = true;
  const int64_t row_runs = ceil_div(std::min(width, kMaxWidth), kRunLength);
  runs = std::max(wanted.wide, aligned ? 1 : 2);
  while (row_runs > int64_t{runs} * kMaxRowLanes) runs *= 2;
  lanes = round_up(ceil_div(row_runs, runs), target.wave_size);
}

TileLayout TileLayout::end_to_end(int64_t width, bool aligned, int runs) {
  const int lanes = round_up(ceil_div(width, runs * kRunLength), aligned ? 1 : interleaved_lanes(false));
  return {runs, lanes, aligned};
}

RowShape TileLayout::shape(int64_t rows, int64_t inner) const {
  if (!wide) return {rows, lanes};
  require(rows <= INT32_MAX && inner <= UINT16_MAX, "the input has ", rows / inner, " x ", inner,
          " rows or groups, expected under 2^31 in all, and at most 65535 along the inner axis");
  return {rows / inner, lanes, lanes, inner};
}

Axis<int> tile_runs() {
  return numbers("runs", {1, 2, kMaxRuns});
}

Axis<bool> tile_alignment() {
  return flag("aligned", "unaligned");
}

Axis<bool> tile_extent() {
  return flag("wide", "narrow");
}

bool have_aligned_runs(int64_t width, std::initializer_list<const Tensor*> tensors) {
  return width % kRunLength == 0 && std::ranges::all_of(tensors, [](const Tensor* tensor) {
           return !tensor ||
                  tensor->rows_are_aligned(std::min(kRunLength * tensor->element_bytes, kPackBytes));
         });
}

RowsOf::RowsOf(std::initializer_list<std::pair<const char*, const Tensor*>> tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor || tensor->flat_row_stride()) continue;
    require(tensor->rank() == 3, name, " is [", join(tensor->sizes, ", "), "] with strides [",
            join(tensor->strides, ", "), "], expected evenly spaced rows, or three axes");
    inner_axis_ = tensor->size(1) <= tensor->size(0) ? 1 : 0;
    inner = tensor->size(inner_axis_);
  }
}

Rows rows_of(const char* name, void* data, int64_t outer_stride, int64_t inner_stride) {
  require(std::max(outer_stride, inner_stride) <= UINT32_MAX, name, " has a stride of ",
          std::max(outer_stride, inner_stride), ", expected under 2^32");
  return {data, static_cast<u32>(outer_stride), static_cast<u32>(inner_stride)};
}

Rows RowsOf::operator()(const char* name, const Tensor& tensor) const {
  if (inner == 1) return rows_of(name, tensor.data, *tensor.flat_row_stride(), 0);
  return rows_of(name, tensor.data, tensor.stride(1 - inner_axis_), tensor.stride(inner_axis_));
}

}  // namespace sglk
