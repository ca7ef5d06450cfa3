#include "kernel_sources/norm/norm_args.h"
#include "runtime/operator/fp8_output.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

int threads(DType /*dtype*/, int /*runs*/, bool /*aligned*/, bool wide) {
  return tile_threads(wide);
}

bool is_specialized(DType dtype, int runs, bool aligned, bool wide) {
  return is_variant_type(dtype, aligned) && is_tile_layout(runs, aligned, wide) && (wide || runs == 1);
}

// Most models' rows take two aligned runs. Limiting that variant's lanes limits its registers, so that a CU
// keeps more rows in flight. Wider rows take four.
constexpr int kTwoRunLanes = 640;

constexpr bool is_limited(int runs, bool aligned) {
  return runs == 2 && aligned;
}

int limited_threads(DType /*dtype*/, int runs, bool aligned, bool wide) {
  return is_limited(runs, aligned) ? kTwoRunLanes : tile_threads(wide);
}

int resident_blocks(DType dtype, int runs, bool aligned, bool /*wide*/) {
  return is_limited(runs, aligned) && dtype != DType::kFloat32 ? 2 : 1;
}

const Kernel<NormArgs, DType, int, bool, bool> kNorm{{.file = "norm/norm.hip",
                                                      .function = "rms_norm",
                                                      .threads = limited_threads,
                                                      .resident_blocks = resident_blocks,
                                                      .exists = is_specialized},
                                                     with_any_half(float_types()),
                                                     tile_runs(),
                                                     tile_alignment(),
                                                     tile_extent()};

const Kernel<NormArgs, DType, int, bool, bool> kNormFp8{{.file = "norm/norm_fp8.hip",
                                                         .function = "rms_norm_fp8",
                                                         .threads = threads,
                                                         .exists = is_specialized,
                                                         .family = "fused"},
                                                        with_any_half(half_types()),
                                                        numbers("runs", {1, 2}),
                                                        tile_alignment(),
                                                        tile_extent()};

constexpr int64_t kMaxFp8Width = 2 * kRunLength * kMaxRowLanes;

// A thread holds 16 elements of a row from this width on, and 8 below it. H100.
const Constant kTwoRunWidth{"norm_two_run_width", 2049};

// It follows from the width alone, so that the order of a row's sum does not depend on its batch.
TileLayout::Runs runs_for(const Call& call, int64_t width) {
  return {.narrow = 1, .wide = width >= call.constant(kTwoRunWidth) ? 2 : 1};
}

// Adding minus zero changes no weight, not even its sign.
constexpr float kNoOffset = -0.0F, kGemmaOffset = 1.0F;

// What is added to the input, and where the sum goes: both or neither.
struct Addition {
  const Tensor* residual = nullptr;
  const Tensor* sum = nullptr;
};

// Checks all but the output. Returns the width.
int64_t expect_inputs(Call& call, const Tensor& input, Addition addition, const Tensor& weight) {
  call.expect("input", input).floating();
  require(input.rank() > 0, "input has no axes, expected [..., width]");
  const int64_t width = input.size(-1);
  require(width <= TileLayout::kMaxWidth, "input has rows of ", width, ", expected at most ",
          TileLayout::kMaxWidth);
  call.expect("input", input).dense_rows();
  if (addition.residual) {
    call.expect("residual", *addition.residual).of(input.dtype).rows_like(input, width).dense_rows();
    call.expect("sum", *addition.sum).of(input.dtype).rows_like(input, width).dense_rows();
  }
  call.expect("weight", weight).of(input.dtype).shape({width}).contiguous();
  return width;
}

NormArgs args_for(const RowsOf& rows, const Tensor& input, Addition addition, const Tensor& weight,
                  double eps, float weight_offset) {
  return {.input = rows("input", input),
          .residual = addition.residual ? rows("residual", *addition.residual) : Rows{},
          .weight = weight.data,
          .inner = Divisor(rows.inner),
          .width = static_cast<u32>(input.size(-1)),
          .reciprocal_of_width = 1.0F / static_cast<float>(input.size(-1)),
          .eps = static_cast<float>(eps),
          .weight_offset = weight_offset,
          .format = float_format(input.dtype),
          .sum = addition.sum ? rows("sum", *addition.sum) : Rows{}};
}

void normalize(Call& call, const Tensor& out, const Tensor& input, Addition addition, const Tensor& weight,
               double eps, float weight_offset) {
  const int64_t width = expect_inputs(call, input, addition, weight);
  call.expect("out", out).of(input.dtype).rows_like(input, width).dense_rows();
  if (input.elements() == 0) return;

  const RowsOf rows(
      {{"input", &input}, {"residual", addition.residual}, {"sum", addition.sum}, {"out", &out}});
  const bool aligned = have_aligned_runs(width, {&out, &input, addition.residual, addition.sum, &weight});
  TileLayout layout(width, aligned, runs_for(call, width), call.target());
  if (is_limited(layout.runs, aligned) && layout.lanes > kTwoRunLanes)
    layout = TileLayout(width, aligned, {.narrow = 1, .wide = kMaxRuns}, call.target());
  NormArgs args = args_for(rows, input, addition, weight, eps, weight_offset);
  args.out = rows("out", out);
  launch_rows(call,
              kNorm.variant(variant_type(input.dtype, aligned), layout.runs, layout.aligned, layout.wide),
              layout.shape(input.elements() / width, rows.inner), args);
}

template <bool kGemma>
void rmsnorm(Call& call, const Tensor& out, const Tensor& input, const Tensor& weight, double eps,
             bool /*enable_pdl*/) {
  normalize(call, out, input, {}, weight, eps, kGemma ? kGemmaOffset : kNoOffset);
}

template <bool kGemma>
void fused_add_rmsnorm(Call& call, const Tensor& input, const Tensor& residual, const Tensor& weight,
                       double eps, bool /*enable_pdl*/) {
  normalize(call, input, input, {&residual, &residual}, weight, eps, kGemma ? kGemmaOffset : kNoOffset);
}

void add_rmsnorm(Call& call, const Tensor& out, const Tensor& sum, const Tensor& input,
                 const Tensor& residual, const Tensor& weight, double eps, bool is_gemma) {
  normalize(call, out, input, {&residual, &sum}, weight, eps, is_gemma ? kGemmaOffset : kNoOffset);
}

void normalize_to_fp8(Call& call, const Tensor& out, const Tensor& input, Addition addition,
                      const Tensor& weight, double eps, const std::optional<Tensor>& out_scales,
                      const std::optional<Tensor>& static_scale) {
  Dim tokens{"tokens"}, width{"width"};
  call.expect("input", input).half().shape({tokens, width});
  require(width <= kMaxFp8Width, "input has rows of ", input.size(1), ", expected at most ", kMaxFp8Width);
  expect_inputs(call, input, addition, weight);
  const Fp8Output fp8 = expect_fused_output(call, out, tokens, width, out_scales, static_scale);
  if (input.elements() == 0) return;

  const bool aligned = have_aligned_runs(width, {&out, &input, addition.residual, addition.sum, &weight});
  const TileLayout layout(width, aligned, runs_for(call, width), call.target(), kGroupColumns / kRunLength);
  NormArgs args = args_for(RowsOf({}), input, addition, weight, eps, kNoOffset);
  args.fp8 = fp8;
  launch_rows(call,
              kNormFp8.variant(variant_type(input.dtype, aligned), layout.runs, layout.aligned, layout.wide),
              layout.shape(tokens), args);
}

void rmsnorm_quant_fp8(Call& call, const Tensor& out, const Tensor& input,
                       const std::optional<Tensor>& residual, const Tensor& weight, double eps,
                       const std::optional<Tensor>& out_scales, const std::optional<Tensor>& static_scale) {
  normalize_to_fp8(call, out, input, {tensor_in(residual), tensor_in(residual)}, weight, eps, out_scales,
                   static_scale);
}

void add_rmsnorm_quant_fp8(Call& call, const Tensor& out, const Tensor& sum, const Tensor& input,
                           const Tensor& residual, const Tensor& weight, double eps,
                           const std::optional<Tensor>& out_scales,
                           const std::optional<Tensor>& static_scale) {
  normalize_to_fp8(call, out, input, {&residual, &sum}, weight, eps, out_scales, static_scale);
}

const OperatorOptions kMayWorkInPlace{.in_place = {{"output", "input"}},
                                      .wrapper_names = {{"output", "out"}}};

const Operator<rmsnorm<false>> kRmsNorm{
    "rmsnorm(Tensor! output, Tensor input, Tensor weight, float eps, bool enable_pdl) -> ()",
    kMayWorkInPlace};
const Operator<rmsnorm<true>> kGemmaRmsNorm{
    "gemma_rmsnorm(Tensor! output, Tensor input, Tensor weight, float eps, bool enable_pdl) -> ()",
    kMayWorkInPlace};
const Operator<fused_add_rmsnorm<false>> kFusedAddRmsNorm{
    "fused_add_rmsnorm(Tensor! input, Tensor! residual, Tensor weight, float eps, bool enable_pdl) -> ()"};
const Operator<fused_add_rmsnorm<true>> kGemmaFusedAddRmsNorm{
    "gemma_fused_add_rmsnorm(Tensor! input, Tensor! residual, Tensor weight, float eps, bool enable_pdl) "
    "-> ()"};
const Operator<add_rmsnorm> kAddRmsNorm{
    "add_rmsnorm(Tensor! out, Tensor! sum, Tensor input, Tensor residual, Tensor weight, float eps, "
    "bool is_gemma=False) -> ()",
    {.library = "sglk"}};
const Operator<add_rmsnorm_quant_fp8> kAddRmsNormQuantFp8{
    "add_rmsnorm_quant_fp8(Tensor! out, Tensor! sum, Tensor input, Tensor residual, Tensor weight, float "
    "eps, "
    "Tensor!? out_scales, Tensor? static_scale) -> ()",
    {.library = "sglk"}};
const Operator<rmsnorm_quant_fp8> kRmsNormQuantFp8{
    "rmsnorm_quant_fp8(Tensor! out, Tensor input, Tensor!? residual, Tensor weight, float eps, "
    "Tensor!? out_scales, Tensor? static_scale) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
