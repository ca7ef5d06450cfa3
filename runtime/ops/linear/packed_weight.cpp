#include "runtime/ops/linear/packed_weight.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace sglk {
namespace {

// The shape is [experts, tiles, chunks, chunk's elements / f, f], where f is 2 to the steps of padding.
// Integer dtypes keep `model.to(dtype)` away from the bits.
struct Encoding {
  WeightFormat format;
  DType input_type;
  DType dtype;
  int element_bytes;
};

constexpr auto kEncodings = std::to_array<Encoding>({
    {WeightFormat::kInt4, DType::kFloat16, DType::kInt16, 2},
    {WeightFormat::kInt4, DType::kBFloat16, DType::kInt32, 4},
    {WeightFormat::kFineInt4, DType::kFloat16, DType::kInt16, 2},
    {WeightFormat::kFineInt4, DType::kBFloat16, DType::kInt32, 4},
    {WeightFormat::kFineSymmetric, DType::kFloat16, DType::kInt16, 2},
    {WeightFormat::kFineSymmetric, DType::kBFloat16, DType::kInt32, 4},
    {WeightFormat::kMxfp4, DType::kBFloat16, DType::kUInt8, 1},
    {WeightFormat::kFp8, DType::kOther, DType::kInt8, 1},
    {WeightFormat::kFineFp8, DType::kOther, DType::kInt8, 1},
});

std::optional<PackedWeight> read_packed(const Tensor& tensor) {
  if (tensor.rank() != 4 && tensor.rank() != 5) return std::nullopt;
  const uint64_t factor = tensor.size(-1);
  const auto* encoding = std::ranges::find_if(kEncodings, [&](const Encoding& each) {
    return each.dtype == tensor.dtype &&
           chunk_bytes(each.format) == tensor.size(-2) * factor * each.element_bytes;
  });
  if (encoding == kEncodings.end() || !std::has_single_bit(factor) || factor >= 1U << kChunkSteps)
    return std::nullopt;
  const std::optional<int64_t> count = tensor.rank() == 5 ? std::optional(tensor.size(0)) : std::nullopt;
  const int64_t outputs = tensor.size(-4) * kTileOutputs;
  const int64_t inputs = tensor.size(-3) * kChunkInputs - int64_t{kStepInputs} * std::countr_zero(factor);
  if (tensor.elements() == 0 || inputs > kMaxInputs || count.value_or(1) * outputs > kMaxOutputs)
    return std::nullopt;
  return PackedWeight{encoding->format,
                      encoding->input_type,
                      count,
                      {tensor.as<u8>(), static_cast<u32>(outputs), static_cast<u32>(inputs)}};
}

}  // namespace

std::string PackedWeight::describe(DType dtype) const {
  constexpr std::array kNames{"int4", "fine-int4", "fine-symmetric", "mxfp4", "fp8", "fine-fp8", "plain"};
  return concat(kNames[static_cast<int>(format)], ' ', dtype, ' ', count ? concat(*count, 'x') : "",
                matrix.outputs, 'x', matrix.inputs);
}

TensorHandle allocate_packed(Place place, const PackedWeight& weight) {
  const Encoding& encoding = *std::ranges::find_if(kEncodings, [&](const Encoding& each) {
    return each.format == weight.format && each.input_type == weight.input_type;
  });
  const Weight& matrix = weight.matrix;
  const int64_t factor = 1 << (matrix.chunks() * kChunkInputs - matrix.inputs) / kStepInputs;
  std::vector<int64_t> sizes{matrix.tiles(), matrix.chunks(),
                             chunk_bytes(weight.format) / encoding.element_bytes / factor, factor};
  if (weight.count) sizes.insert(sizes.begin(), *weight.count);
  return allocate(place, encoding.dtype, sizes);
}

PackedWeight expect_packed(Call& call, const char* name, const Tensor& tensor, bool is_stack,
                           DType input_type) {
  const Expectation expectation = call.expect(name, tensor);
  const std::optional<PackedWeight> weight = read_packed(tensor);
  if (!weight)
    fail(name, " is ", tensor.dtype, " [", join(tensor.sizes, ", "), "], expected a result of pack_weight");
  expectation.contiguous();
  require(reinterpret_cast<uintptr_t>(tensor.data) % kPackBytes == 0, name, " starts at ", tensor.data,
          ", expected a 16-byte boundary");
  require(weight->count.has_value() == is_stack, name,
          is_stack ? " is one matrix, expected a stack of experts"
                   : " is a stack of experts, expected one matrix");
  require(weight->input_type == input_type || weight->input_type == DType::kOther, name, " was packed for ",
          weight->input_type, " inputs, expected ", input_type, " like input");
  return *weight;
}

}  // namespace sglk
