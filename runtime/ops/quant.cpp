#include <cmath>

#include "kernel_sources/quant/quant_args.h"
#include "runtime/operator/fp8_output.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

int threads(DType /*dtype*/, int /*runs*/, bool /*aligned*/, bool wide, bool /*gated*/) {
  return tile_threads(wide);
}

bool is_specialized(DType dtype, int runs, bool aligned, bool wide, bool gated) {
  const bool is_chosen = runs > 1 || (aligned && !wide);
  return is_variant_type(dtype, aligned) && is_tile_layout(runs, aligned, wide) && is_chosen &&
         !(gated && dtype == DType::kFloat32);
}

const Kernel<QuantArgs, DType, int, bool, bool, bool> kQuantize{
    {.file = "quant/quantize.hip",
     .function = "quantize_rows",
     .threads = threads,
     .exists = is_specialized,
     .family = [](DType, int, bool, bool, bool gated) { return gated ? "fused" : "quant"; }},
    with_any_half(float_types()),
    tile_runs(),
    tile_alignment(),
    tile_extent(),
    flag("silu")};

const Kernel<QuantArgs, DType> kQuantizeSpread{
    {.file = "quant/spread.hip", .function = "quantize_spread_rows", .threads = kMaxRowLanes}, float_types()};

const Kernel<MaximaArgs, DType, bool> kPartialMaxima{{.file = "quant/maxima.hip",
                                                      .function = "partial_maxima",
                                                      .threads = kMaximaThreads,
                                                      .resident_blocks = 2},
                                                     float_types(),
                                                     flag("aligned", "unaligned")};

const Kernel<Fp8Output> kStoreFloorScale{
    {.file = "quant/maxima.hip", .function = "store_floor_scale", .threads = 1}};

// Up to this, a call is bound by latency, and is spread over as many threads as can be. H100.
const Constant kFewThreadsPerCu{"quant_few_threads_per_cu", 512};

// Workgroups that look for a whole tensor's maximum. H100.
const Constant kMaximaBlocksPerCu{"maxima_blocks_per_cu", 2};

// What is quantized: each of `tokens` rows has `groups` runs of `group_width` columns.
struct Source {
  const Tensor& tensor;
  int64_t tokens;
  int64_t groups;
  int64_t group_width;
  bool is_gated = false;
};

// A maximum is the same in any order, so unlike a norm's, this layout may follow the size of the batch.
TileLayout layout_for(const Call& call, const Source& source, bool aligned, Scaling scaling) {
  const int64_t width = source.group_width, row_runs = ceil_div(width, kRunLength);
  const bool are_few = source.tokens * source.groups * row_runs <= call.per_gpu(kFewThreadsPerCu);
  const int narrow_runs = are_few && aligned ? 1 : 2;
  if (shares_one_scale(scaling)) return TileLayout::end_to_end(width, aligned, narrow_runs);
  const bool would_fill_a_cu = !are_few && row_runs > kMaxRowLanes;
  return {width, aligned, {.narrow = narrow_runs, .wide = would_fill_a_cu ? kMaxRuns : 2}, call.target()};
}

// Gives each of a few aligned rows several workgroups, unless they are too long or would outnumber the CUs.
bool try_spread(Call& call, const Tensor& input, Rows rows, int64_t count, int64_t width,
                const Fp8Output& out) {
  const int64_t lanes_wanted = ceil_div(width * input.element_bytes, kSpreadBatch * kPackBytes);
  const int lanes = round_up(std::min<int64_t>(lanes_wanted, kMaxRowLanes), call.target().wave_size);
  const int64_t parts = ceil_div(width, lanes * kRunLength);
  if (width * input.element_bytes > kMaxSpreadBytes || count * parts > call.device().compute_units())
    return false;
  kQuantizeSpread.variant(input.dtype)
      .launch(call, {.blocks = count, .threads = lanes, .blocks_y = parts},
              {.input = rows,
               .grid = {.block_threads = static_cast<u32>(lanes)},
               .width = static_cast<u32>(width),
               .out = out});
  return true;
}

void quantize(Call& call, const Source& source, const Tensor& codes, const Fp8Output& out,
              std::span<const u32> partial_maxima = {}) {
  const int64_t rows = source.tokens * source.groups, width = source.group_width;
  require(source.groups * width <= kMaxItemsPerLaunch, "input has rows of ", source.tensor.size(-1),
          ", expected at most 2^30 for each output row");
  if (rows == 0 || width == 0) return;

  const bool aligned = have_aligned_runs(width, {&source.tensor, &codes}) &&
                       out.encoding.limit == fp8_limit(out.encoding.format);
  const Rows input = rows_of("input", source.tensor.data, *source.tensor.flat_row_stride(), width);
  const TileLayout layout = layout_for(call, source, aligned, out.scaling);
  const bool may_spread =
      layout.wide && aligned && source.groups == 1 && !source.is_gated && out.scaling == Scaling::kPerRow;
  if (may_spread && try_spread(call, source.tensor, input, rows, width, out)) return;
  launch_rows(call,
              kQuantize.variant(variant_type(source.tensor.dtype, aligned), layout.runs, aligned, layout.wide,
                                source.is_gated),
              layout.shape(rows, source.groups),
              {.input = input,
               .width = static_cast<u32>(width),
               .inner = Divisor(source.groups),
               .value_offset = static_cast<u32>(source.groups * width),
               .format = float_format(source.tensor.dtype),
               .out = out,
               .partial_maxima = partial_maxima.data(),
               .partial_packs = static_cast<u32>(partial_maxima.size() / kMaximaPerPack)});
}

void per_token_quant(Call& call, const Tensor& input, const Tensor& codes, const Tensor& scales) {
  Dim tokens{"tokens"}, width{"width"}, code_rows{"rows"}, scale_rows{"rows"};
  call.expect("input", input).floating().shape({tokens, width}).dense_rows();
  call.expect("output_q", codes).fp8().shape({code_rows, width}).contiguous().at_least(input.elements());
  const Expectation scale_checks = call.expect("output_s", scales).of(DType::kFloat32).contiguous();
  (scales.rank() == 1 ? scale_checks : scale_checks.shape({scale_rows, 1})).at_least(tokens);
  require(width > 0 || tokens == 0, "input has no columns, expected at least one");
  quantize(call, {input, tokens, 1, width}, codes,
           fp8_output(call, codes, Scaling::kPerRow, {scales.data, 1, 0}));
}

void per_token_group_quant(Call& call, const Tensor& input, const Tensor& codes, const Tensor& scales,
                           int64_t group_size, double eps, double least, double most, bool powers_of_two) {
  Dim tokens{"tokens"}, groups{"groups"};
  require(group_size > 0 && group_size <= kMaxItemsPerLaunch, "group_size is ", group_size,
          ", expected 1 to 2^30");
  call.expect("input", input).floating().flattened(tokens, times(group_size, groups));
  call.expect("output_q", codes).fp8().rows_like(input, input.size(-1)).contiguous();
  call.expect("output_s", scales).of(DType::kFloat32).rows_like(input, groups);
  require(scales.flat_row_stride().has_value(), "output_s has strides [", join(scales.strides, ", "),
          "], expected evenly spaced rows");
  const float format_max = fp8_max(call.fp8_format(codes.dtype));
  require(most >= 1 && most <= format_max, "fp8_max is ", most, ", expected 1 to ", format_max, " for ",
          codes.dtype);
  require(least == -most, "fp8_min is ", least, ", expected ", -most);
  const auto floor = static_cast<float>(eps), limit = static_cast<float>(most);
  require(floor > 0 && std::isnormal(floor / limit), "eps is ", eps,
          ", expected a positive number whose quotient by fp8_max is a normal float32");

  const Scaling scaling = powers_of_two ? Scaling::kPowerOfTwoPerRow : Scaling::kPerRow;
  const Rows scale_rows = rows_of("output_s", scales.data, *scales.flat_row_stride(), scales.stride(-1));
  quantize(call, {input, tokens, groups, group_size}, codes,
           fp8_output(call, codes, scaling, scale_rows, floor, limit));
}

std::span<const u32> find_partial_maxima(Call& call, const Tensor& input, int64_t rows, int64_t width) {
  const int pack = kPackBytes / input.element_bytes;
  const bool aligned = width % pack == 0 && input.rows_are_aligned(kPackBytes);
  const int64_t items = aligned ? width / pack : width;
  const int64_t most = std::min<int64_t>(kMaxPartialMaxima, call.per_gpu(kMaximaBlocksPerCu));
  const int64_t blocks = round_up(std::min(ceil_div(rows * items, kMaximaThreads), most), kMaximaPerPack);
  const int64_t threads = blocks * kMaximaThreads;
  u32* const maxima = call.scratch<u32>(blocks);
  kPartialMaxima.variant(input.dtype, aligned)
      .launch(call, {.blocks = blocks},
              {.input = rows_of("input", input.data, *input.flat_row_stride(), 0),
               .partial_maxima = maxima,
               .rows = static_cast<u32>(rows),
               .items = Divisor(items),
               .rows_per_step = static_cast<u32>(threads / items),
               .items_per_step = static_cast<u32>(threads % items)});
  return {maxima, static_cast<size_t>(blocks)};
}

void per_tensor_quant(Call& call, const Tensor& out, const Tensor& any_input,
                      const std::optional<Tensor>& out_scale, const std::optional<Tensor>& static_scale) {
  Dim rows{"rows"}, width{"width"};
  const Tensor input = any_input.with_an_axis(), codes = out.with_an_axis();
  call.expect("input", input).floating().flattened(rows, width);
  call.expect("out", codes).fp8().rows_like(input, width).contiguous();
  require(out_scale.has_value() != static_scale.has_value(), out_scale ? "both" : "neither",
          " of out_scale and static_scale given, expected exactly one");
  require(rows <= INT32_MAX && width <= kMaxItemsPerLaunch, "input is [", join(input.sizes, ", "),
          "], expected under 2^31 rows of at most 2^30");
  const Source source{input, rows, 1, width};
  if (static_scale) {
    const Rows scale = expect_one_scale(call, "static_scale", *static_scale);
    return quantize(call, source, codes, fp8_output(call, codes, Scaling::kStatic, scale));
  }

  const Fp8Output fp8 =
      fp8_output(call, codes, Scaling::kPerTensor, expect_one_scale(call, "out_scale", *out_scale));
  const int64_t elements = input.elements();
  if (elements == 0) return kStoreFloorScale.variant().launch(call, {.blocks = 1}, fp8);
  const bool is_one_row = input.is_contiguous() && have_aligned_runs(width, {&input, &codes});
  if (is_one_row && try_spread(call, input, {.data = input.data}, 1, elements, fp8)) return;
  quantize(call, source, codes, fp8, find_partial_maxima(call, input, rows, width));
}

void silu_and_mul_quant(Call& call, const Tensor& out, const Tensor& input,
                        const std::optional<Tensor>& out_scales, const std::optional<Tensor>& static_scale) {
  Dim tokens{"tokens"}, width{"width"};
  call.expect("input", input).half().shape({tokens, times(2, width)}).dense_rows();
  Fp8Output fp8 = expect_fused_output(call, out, tokens, width, out_scales, static_scale);
  Source source{input, tokens, 1, width, true};
  if (fp8.scaling == Scaling::kPerGroup) {  // each group is a row of its own
    fp8.scaling = Scaling::kPerRow;
    source.groups = width / kGroupColumns;
    source.group_width = kGroupColumns;
  }
  quantize(call, source, out, fp8);
}

const Operator<per_token_quant> kPerToken{
    "sgl_per_token_quant_fp8(Tensor input, Tensor! output_q, Tensor! output_s) -> ()"};
const Operator<per_token_group_quant> kPerGroup{
    "sgl_per_token_group_quant_8bit(Tensor input, Tensor! output_q, Tensor! output_s, int group_size, "
    "float eps, float fp8_min, float fp8_max, bool scale_ue8m0) -> ()"};
const Operator<per_tensor_quant> kPerTensor{
    "per_tensor_quant_fp8(Tensor! out, Tensor input, Tensor!? out_scale, Tensor? static_scale) -> ()",
    {.library = "sglk"}};
const Operator<silu_and_mul_quant> kSiluAndMulQuant{
    "silu_and_mul_quant_fp8(Tensor! out, Tensor input, Tensor!? out_scales, Tensor? static_scale) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
