#include "runtime/ops/activation.h"

#include "kernel_sources/activation/activation_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

const Kernel<ActivationArgs, DType, Activation> kActivate{
    {.file = "activation/activation.hip", .function = "activate", .threads = kRowThreads},
    float_types(),
    choices<Activation>({{Activation::kSilu, "silu"},
                         {Activation::kGelu, "gelu"},
                         {Activation::kGeluTanh, "gelu_tanh"},
                         {Activation::kGeluQuick, "gelu_quick"}})};

const Kernel<ActivationArgs, DType> kActivateUnaligned{
    {.file = "activation/activation.hip", .function = "activate_unaligned", .threads = kRowThreads},
    with_any_half(types({DType::kFloat32}))};

template <Activation kActivation>
void activate(Call& call, const Tensor& out, const Tensor& input) {
  Dim rows{"rows"}, width{"width"};
  call.expect("input", input).floating().flattened(rows, times(is_gated(kActivation) ? 2 : 1, width));
  call.expect("out", out).of(input.dtype).rows_like(input, width).flattened(rows, width);

  const int pack = kPackBytes / input.element_bytes;
  const bool aligned =
      width % pack == 0 && input.rows_are_aligned(kPackBytes) && out.rows_are_aligned(kPackBytes);
  const int64_t out_stride = *out.flat_row_stride(), input_stride = *input.flat_row_stride();

  const auto kernel = aligned ? kActivate.variant(input.dtype, kActivation)
                              : kActivateUnaligned.variant(variant_type(input.dtype, false));

  // Offsets within a row have 32 bits, so a huge one takes several launches.
  for (int64_t column = 0; column < width; column += kMaxItemsPerLaunch) {
    const int64_t columns = std::min(width - column, kMaxItemsPerLaunch);
    launch_rows(call, kernel, {.rows = rows, .lanes = ceil_div(columns + (aligned ? 0 : pack - 1), pack)},
                {.out = out.as<char>() + column * out.element_bytes,
                 .input = input.as<char>() + column * input.element_bytes,
                 .out_stride = out_stride,
                 .input_stride = input_stride,
                 .value_offset = is_gated(kActivation) ? int64_t{width} : 0,
                 .last_input = (rows - 1) * input_stride + input.size(-1) - 1 - column,
                 .width = static_cast<i32>(columns),
                 .activation = kActivation,
                 .format = float_format(input.dtype)});
  }
}

const Operator<activate<Activation::kSilu>> kSiluAndMul{"silu_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGelu>> kGeluAndMul{"gelu_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGeluTanh>> kGeluTanhAndMul{
    "gelu_tanh_and_mul(Tensor! out, Tensor input) -> ()"};
const Operator<activate<Activation::kGeluQuick>> kGeluQuick{"gelu_quick(Tensor! out, Tensor input) -> ()",
                                                            {.in_place = {{"out", "input"}}}};

}  // namespace

void silu_and_mul(Call& call, const Tensor& out, const Tensor& input) {
  activate<Activation::kSilu>(call, out, input);
}

}  // namespace sglk
