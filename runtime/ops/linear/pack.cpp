#include "kernel_sources/linear/linear_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/ops/linear/packed_weight.h"

namespace sglk {
namespace {

constexpr int kSlotThreads = 64;

const Kernel<PackArgs> kPack{{.file = "linear/pack.hip", .function = "pack_weight", .threads = kSlotThreads}};

PackedWeight format_of(DType codes, DType scales, bool has_zeros, int64_t group, int64_t inputs) {
  const bool is_fine = group % kChunkInputs != 0 && group != inputs;
  const WeightFormat fine_int4 = has_zeros ? WeightFormat::kFineInt4 : WeightFormat::kFineSymmetric;
  if (codes == DType::kFloat8Ocp)
    return {is_fine ? WeightFormat::kFineFp8 : WeightFormat::kFp8, DType::kOther};
  if (scales != DType::kUInt8) return {is_fine ? fine_int4 : WeightFormat::kInt4, scales};
  require(group == kStepInputs, "scales has groups of ", group, " inputs, expected 32 for MXFP4");
  return {WeightFormat::kMxfp4, DType::kBFloat16};
}

TensorHandle pack_weight(Call& call, const Tensor& codes, const Tensor& scales,
                         const std::optional<Tensor>& zeros) {
  call.expect("codes", codes).of({DType::kUInt8, DType::kFloat8Ocp}).contiguous().aligned(sizeof(u32));
  require((codes.rank() == 2 || codes.rank() == 3) && codes.elements() > 0, "codes is [",
          join(codes.sizes, ", "), "], expected a matrix or a stack of them, and not empty");
  const bool has_bytes = codes.dtype == DType::kFloat8Ocp;
  const int64_t outputs = codes.size(-2), inputs = codes.size(-1) * (has_bytes ? 1 : 2),
                rows = codes.elements() / codes.size(-1);
  require(outputs % kTileOutputs == 0 && inputs % kStepInputs == 0, "codes has ", outputs, " outputs and ",
          inputs, " inputs, expected multiples of 16 and of 32");
  require(inputs <= kMaxInputs && rows <= kMaxOutputs, "codes has ", rows, " rows of ", inputs,
          " inputs, expected at most 2^30 and 2^22");

  Dim groups{"groups"};
  const Expectation of_scales = call.expect("scales", scales);
  has_bytes ? of_scales.of(DType::kFloat32)
            : of_scales.of({DType::kFloat16, DType::kBFloat16, DType::kUInt8});
  of_scales.rows_like(codes, groups).contiguous();
  require(groups > 0 && inputs % (groups * kStepInputs) == 0, "scales has ", scales.size(-1), " groups for ",
          inputs, " inputs, expected equal groups of a multiple of 32");
  PackedWeight weight = format_of(codes.dtype, scales.dtype, zeros.has_value(), inputs / groups, inputs);
  if (zeros) {
    require(is_int4(weight.format), "zeros is given, expected None: only int4 has zero points");
    call.expect("zeros", *zeros).of(DType::kUInt8).rows_like(codes, groups).contiguous();
  }

  if (codes.rank() == 3) weight.count = codes.size(0);
  weight.matrix = {.outputs = static_cast<u32>(outputs), .inputs = static_cast<u32>(inputs)};
  call.stream();  // from here on a failure is no refusal
  TensorHandle packed = allocate_packed(call.place(), weight);
  kPack.variant().launch(call, {.blocks = rows / kTileOutputs, .blocks_y = weight.matrix.chunks()},
                         {.codes = codes.as<u8>(),
                          .scales = scales.data,
                          .zeros = data_or_null<u8>(zeros),
                          .out = view_of(packed).as<u8>(),
                          .inputs = weight.matrix.inputs,
                          .groups = static_cast<u32>(groups),
                          .group_steps = Divisor(inputs / groups / kStepInputs),
                          .format = weight.format,
                          .scale_format = float_format(scales.dtype)});
  return packed;
}

const Operator<pack_weight> kPackWeight{"pack_weight(Tensor codes, Tensor scales, Tensor? zeros) -> Tensor",
                                        {.library = "sglk"}};

}  // namespace
}  // namespace sglk
