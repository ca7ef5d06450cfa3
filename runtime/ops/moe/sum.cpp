#include "kernel_sources/moe/sum_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

const Kernel<ExpertSumArgs, DType, bool> kSumExperts{
    {.file = "moe/sum.hip", .function = "sum_experts", .threads = kRowThreads, .exists = is_variant_type},
    with_any_half(float_types()),
    tile_alignment()};

void moe_sum_reduce(Call& call, const Tensor& input, const Tensor& output, double factor) {
  Dim tokens{"tokens"}, terms{"k"}, width{"width"};
  call.expect("input_tensor", input).floating().shape({tokens, terms, width}).contiguous();
  call.expect("output_tensor", output).of(input.dtype).shape({tokens, width}).contiguous();
  require(terms <= kMaxItemsPerLaunch && width <= kMaxItemsPerLaunch, "input_tensor is [",
          join(input.sizes, ", "), "], expected at most 2^30 experts and columns");

  const auto layout = TileLayout::end_to_end(width, have_aligned_runs(width, {&input, &output}), 1);
  launch_rows(call, kSumExperts.variant(variant_type(input.dtype, layout.aligned), layout.aligned),
              layout.shape(tokens),
              {.input = input.data,
               .out = output.data,
               .terms = static_cast<u32>(terms),
               .width = static_cast<u32>(width),
               .factor = static_cast<float>(factor),
               .format = float_format(input.dtype)});
}

void moe_sum(Call& call, const Tensor& input, const Tensor& output) {
  moe_sum_reduce(call, input, output, 1);
}

const OperatorOptions kNamedAsInPython{
    .wrapper_names = {{"input", "input_tensor"}, {"output", "output_tensor"}}};

const Operator<moe_sum_reduce> kMoeSumReduce{
    "moe_sum_reduce(Tensor input, Tensor! output, float routed_scaling_factor) -> ()", kNamedAsInPython};
const Operator<moe_sum> kMoeSum{"moe_sum(Tensor input, Tensor! output) -> ()", kNamedAsInPython};

}  // namespace
}  // namespace sglk
