#include "kernel_sources/activation/activation_args.h"
#include "runtime/jit/kernel.h"
#include "runtime/ops/tiles.h"
#include "runtime/torch/operator.h"

namespace sglk {
namespace {

const Kernel<ActivationArgs, DType, Activation, bool> kActivate{
    {.file = "activation/activation.hip", .function = "activate", .threads = kActivationThreads},
    float_types(),
    choices<Activation>({{Activation::kSilu, "silu"},
                         {Activation::kGelu, "gelu"},
                         {Activation::kGeluTanh, "gelu_tanh"},
                         {Activation::kGeluQuick, "gelu_quick"}}),
    flag("packed", "unaligned")};

template <Activation kActivation>
void activate(Call& call, const Tensor& out, const Tensor& input) {
  Dim rows{"rows"}, width{"width"};
  call.expect("input", input).floating().flattened(rows, times(is_gated(kActivation) ? 2 : 1, width));
  call.expect("out", out).of(input.dtype).rows_like(input, width).flattened(rows, width).writable();

  const int64_t row_bytes = width * input.element_bytes;
  const bool packed =
      row_bytes % kPackBytes == 0 && input.rows_are_aligned(kPackBytes) && out.rows_are_aligned(kPackBytes);
  const int item_bytes = packed ? kPackBytes : input.element_bytes;
  const int64_t items_per_row = row_bytes / item_bytes;
  const int64_t out_stride = *out.flat_row_stride() * out.element_bytes / item_bytes;
  const int64_t input_stride = *input.flat_row_stride() * input.element_bytes / item_bytes;

  for_each_tile(rows, items_per_row, [&](const Tile& tile) {
    const int64_t threads_per_row = ceil_div(tile.columns, activation_items_per_thread(packed));
    kActivate.variant(input.dtype, kActivation, packed)
        .launch(call, {.blocks = ceil_div(tile.rows * threads_per_row, kActivationThreads)},
                {.out = out.as<char>() + (tile.first_row * out_stride + tile.first_column) * item_bytes,
                 .input = input.as<char>() + (tile.first_row * input_stride + tile.first_column) * item_bytes,
                 .out_stride = out_stride,
                 .input_stride = input_stride,
                 .value_offset = items_per_row,
                 .threads = static_cast<u32>(tile.rows * threads_per_row),
                 .threads_per_row = Divisor(threads_per_row),
                 .items_per_row = static_cast<u32>(tile.columns)});
  });
}

const Operator<activate<Activation::kSilu>> kSiluAndMul{"silu_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGelu>> kGeluAndMul{"gelu_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGeluTanh>> kGeluTanhAndMul{
    "gelu_tanh_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGeluQuick>> kGeluQuick{"gelu_quick(Tensor! out, Tensor input) -> ()"};

}  // namespace
}  // namespace sglk
