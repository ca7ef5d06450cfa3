// Products of one matrix.
#include <bit>
#include <limits>
#include <numbers>

#include "runtime/device/simulation.h"
#include "runtime/operator/choose.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/linear/methods.h"
#include "runtime/ops/linear/packed_weight.h"
#include "runtime/torch/product.h"

namespace sglk {
namespace {

const Kernel<DequantizeArgs, DType, WeightFormat> kDequantize{{.file = "linear/dequantize.hip",
                                                               .function = "dequantize",
                                                               .threads = kCopyThreads,
                                                               .exists = takes_inputs},
                                                              half_types(),
                                                              packed_formats()};

const Kernel<AddPartsArgs> kAddParts{
    {.file = "linear/add.hip",
     .function = "add_parts",
     .threads = kCopyThreads,
     .exists_on = [](const Target& target) { return target.matrix != MatrixUnit::kNone; }}};

// Over this many rows, dequantising and calling the library is faster. H100.
const Constant kMostOwnRows{"linear_most_own_rows", 128};

// Up to this many weights for each CU, reading them again from L2 for each 16 rows costs less than staging.
// H200.
const Constant kSmallWeightsPerUnit{"linear_small_weights_per_cu", 200'000};
constexpr int64_t kLeastWidePairsPerUnit = 6;

// The library's sums may depend on a row's place, which the operator allows only above this.
constexpr int64_t kMostInvariantRows = 64;
constexpr int64_t kMostTimedRows = 4096, kMostSkinnyRows = 256, kMaxInputBytes = int64_t{1} << 32;
constexpr int64_t kDequantizedBytes = 128 << 20, kMostPartBytes = 64 << 20;

struct Dense {
  const Tensor& out;
  const Tensor& input;
  const PackedWeight& weight;
  const std::optional<Tensor>& bias;
  bool is_gated = false;

  int64_t rows() const { return input.size(0); }
  int64_t sums() const { return rows() * weight.matrix.outputs; }
};

void expect_operands(Call& call, const Dense& dense) {
  Dim rows{"rows"};
  const Weight& matrix = dense.weight.matrix;
  call.expect("input", dense.input).shape({rows, matrix.inputs}).dense_rows().aligned(kPackBytes);
  call.expect("out", dense.out).shape({rows, matrix.outputs / (dense.is_gated ? 2 : 1)}).contiguous();
  if (dense.bias) call.expect("bias", *dense.bias).of(dense.input.dtype).shape({matrix.outputs}).contiguous();
}

struct Plan {
  Product product;
  int64_t sharers = 1;

  bool uses_library() const { return product.method.kind == Method::kLibrary; }
  bool has_parts() const { return product.method.kind == Method::kStaged && sharers > 1; }
};

void multiply_with_kernels(Call& call, const Dense& dense, const Plan& plan) {
  constexpr Gate kSilu{-std::numbers::log2e_v<float>, std::numeric_limits<float>::infinity(), 0};
  float* parts = plan.has_parts() ? call.scratch<float>(plan.sharers * dense.sums()) : nullptr;
  const Result plain = parts || dense.out.dtype == DType::kFloat32 ? Result::kFloat32 : Result::kNarrowed;
  launch_product(call, plan.product,
                 {.weight = dense.weight.matrix,
                  .input = dense.input.data,
                  .input_stride = static_cast<u32>(dense.input.stride(0) * dense.input.element_bytes),
                  .rows = static_cast<u32>(dense.rows()),
                  .block_rows = static_cast<u32>(std::min<int64_t>(dense.rows(), plan.product.method.rows)),
                  .row_blocks = Divisor(plan.product.row_blocks),
                  .sharers = Divisor(plan.sharers),
                  .bias = data_or_null<void>(dense.bias),
                  .result = dense.is_gated ? Result::kGated : plain,
                  .out = parts ? parts : dense.out.data,
                  .gate = kSilu});
  if (!parts) return;
  kAddParts.variant().launch(call, {.blocks = ceil_div(dense.sums(), kCopyThreads * kAddedRun)},
                             {.parts = parts,
                              .out = dense.out.data,
                              .count = static_cast<u32>(plan.sharers),
                              .elements = static_cast<u32>(dense.sums()),
                              .format = float_format(dense.out.dtype)});
}

// A slice of the outputs at a time, so that the temporary memory is bounded.
void multiply_in_library(Call& call, const Dense& dense) {
  constexpr int64_t kLibraryTile = 256, kMostSliceOutputs = 1 << 19;
  const Weight& matrix = dense.weight.matrix;
  const int64_t inputs = matrix.inputs, outputs = matrix.outputs;
  const int64_t slices =
      std::max(ceil_div(outputs * inputs * 2, kDequantizedBytes), ceil_div(outputs, kMostSliceOutputs));
  const int64_t even = ceil_div(outputs, slices);
  const int64_t slice = std::min(outputs, round_up(even, even >= kLibraryTile ? kLibraryTile : kTileOutputs));
  u16* plain = call.scratch<u16>(slice * inputs);
  const auto part_of = [&](void* data, int64_t first, std::span<const int64_t> sizes,
                           std::span<const int64_t> strides) {
    return Tensor{.data = static_cast<u16*>(data) + first,
                  .dtype = dense.input.dtype,
                  .sizes = sizes,
                  .strides = strides,
                  .place = call.place()};
  };

  for (int64_t first = 0; first < outputs; first += slice) {
    const int64_t count = std::min(slice, outputs - first);
    const u8* tiles = matrix.data + first / kTileOutputs * matrix.chunks() * chunk_bytes(dense.weight.format);
    kDequantize.variant(dense.input.dtype, dense.weight.format)
        .launch(call,
                {.blocks = ceil_div(matrix.chunks(), kCopyThreads / call.target().wave_size),
                 .blocks_y = count / kTileOutputs},
                {.weight = {tiles, static_cast<u32>(count), matrix.inputs}, .out = plain});
    if (Rehearsal::current()) continue;
    if (call.place().kind == Place::kHost) finish_simulation(call.device());
    const std::array<int64_t, 2> out_sizes{dense.rows(), count}, out_strides{outputs, 1};
    const std::array<int64_t, 2> transposed_sizes{inputs, count}, transposed_strides{1, inputs};
    std::optional<Tensor> bias;
    if (dense.bias) bias = part_of(dense.bias->data, first, {&count, 1}, {&out_strides[1], 1});
    multiply_in_torch(part_of(dense.out.data, first, out_sizes, out_strides), dense.input,
                      part_of(plain, 0, transposed_sizes, transposed_strides), bias);
  }
}

constexpr Method kLibrary{"library", Method::kLibrary};

bool may_use_library(const Dense& dense) {
  return dense.weight.format != WeightFormat::kPlain && dense.rows() > kMostInvariantRows;
}

Method method_by_rule(const Call& call, const Methods& methods, const Dense& dense) {
  const Weight& matrix = dense.weight.matrix;
  const int64_t rows = dense.rows(), pairs = matrix.tile_pairs(), units = call.device().compute_units();
  const bool is_small = int64_t{matrix.outputs} * matrix.inputs <= call.per_gpu(kSmallWeightsPerUnit);
  const Method direct = methods.direct(rows), staged = methods.staged(rows);
  if (may_use_library(dense) &&
      (is_small || staged.kind == Method::kDot || rows > call.constant(kMostOwnRows)))
    return kLibrary;
  if (is_small || direct.kind == Method::kDot) return direct;

  // A direct product gives each pair of tiles to one CU, so a few pairs may leave a third of the GPU idle.
  const bool is_uneven = 2 * round_up(pairs, units) > 3 * pairs;
  if (rows > kMostDirectRows || is_uneven) return staged;
  return pairs >= kLeastWidePairsPerUnit * units ? methods.widest(direct) : direct;
}

Plan plan_of(Call& call, const Dense& dense) {
  const int64_t rows = dense.rows();
  if (rows > kMostTimedRows || dense.input.span_bytes > kMaxInputBytes) return {{kLibrary}};

  const Methods methods(call, dense.weight.format);
  const Method by_rule = method_by_rule(call, methods, dense);
  std::vector<Method> candidates =
      methods.near(by_rule.kind == Method::kLibrary ? methods.staged(rows) : by_rule, rows);
  if (may_use_library(dense)) candidates.push_back(kLibrary);
  const auto [method, doublings] = choose(call, by_rule, candidates, [&] {
    return concat("linear ", dense.weight.describe(dense.input.dtype), " rows ",
                  std::bit_ceil<uint64_t>(rows));
  });
  if (method.kind == Method::kLibrary) return {{kLibrary}};

  const int64_t row_blocks = ceil_div(rows, method.rows);
  const Product product{method, dense.input.dtype, dense.weight.format, row_blocks, row_blocks, doublings[0]};
  const int64_t sharers = sharers_for(call, product, dense.weight.matrix);
  if (method.kind != Method::kStaged) return {product, sharers};
  return {product, std::clamp<int64_t>(kMostPartBytes / sizeof(float) / dense.sums(), 1, sharers)};
}

void run(Call& call, const Dense& dense, const Plan& plan) {
  plan.uses_library() ? multiply_in_library(call, dense) : multiply_with_kernels(call, dense, plan);
}

void multiply(Call& call, const Dense& dense) {
  if (dense.sums() == 0) return;
  const Plan plan = plan_of(call, dense);
  const bool has_whole_sums = !plan.uses_library() && !plan.has_parts();
  if (!dense.is_gated || has_whole_sums) return run(call, dense, plan);

  const std::array<int64_t, 2> sizes{dense.rows(), dense.weight.matrix.outputs}, strides{sizes[1], 1};
  Tensor halves{.data = call.scratch<u16>(dense.sums()),
                .dtype = dense.out.dtype,
                .element_bytes = sizeof(u16),
                .sizes = sizes,
                .strides = strides,
                .place = call.place()};
  halves.measure(halves.bytes(), 0);
  run(call, {halves, dense.input, dense.weight, dense.bias}, plan);
  silu_and_mul(call, dense.out, halves);
}

template <bool kIsGated>
void linear(Call& call, const Tensor& out, const Tensor& input, const Tensor& weight,
            const std::optional<Tensor>& bias) {
  call.expect("input", input).half();
  call.expect("out", out).of(input.dtype);
  const PackedWeight packed = expect_packed(call, "weight", weight, false, input.dtype);
  require(!kIsGated || packed.matrix.tiles() % 2 == 0, "weight has ", packed.matrix.outputs,
          " outputs, expected a multiple of ", 2 * kTileOutputs);
  const Dense dense{out, input, packed, bias, kIsGated};
  expect_operands(call, dense);
  multiply(call, dense);
}

void skinny_linear(Call& call, const Tensor& out, const Tensor& input, const Tensor& weight,
                   const std::optional<Tensor>& bias) {
  Dim outputs{"outputs"}, inputs{"inputs"};
  call.expect("input", input).half();
  call.expect("out", out).of({input.dtype, DType::kFloat32});
  call.expect("weight", weight).of(input.dtype).shape({outputs, inputs}).contiguous().aligned(kPackBytes);
  require(inputs > 0 && inputs % 8 == 0 && inputs <= kMaxInputs && outputs <= kMaxOutputs, "weight is [",
          join(weight.sizes, ", "), "], expected at most 2^30 rows, of a multiple of 8 from 8 to 2^22");
  const PackedWeight plain{.format = WeightFormat::kPlain,
                           .matrix = {weight.as<u8>(), static_cast<u32>(outputs), static_cast<u32>(inputs)}};
  expect_operands(call, {out, input, plain, bias});
  require(input.size(0) <= kMostSkinnyRows && input.span_bytes <= kMaxInputBytes, "input has ", input.size(0),
          " rows, expected at most ", kMostSkinnyRows, " within 4 GiB");
  multiply(call, {out, input, plain, bias});
}

const Operator<linear<false>> kLinear{"linear(Tensor! out, Tensor input, Tensor weight, Tensor? bias) -> ()",
                                      {.library = "sglk"}};
const Operator<linear<true>> kGatedLinear{
    "linear_silu_and_mul(Tensor! out, Tensor input, Tensor weight, Tensor? bias) -> ()", {.library = "sglk"}};
const Operator<skinny_linear> kSkinnyLinear{
    "skinny_linear(Tensor! out, Tensor input, Tensor weight, Tensor? bias) -> ()", {.library = "sglk"}};

}  // namespace
}  // namespace sglk
