#include "runtime/ops/allreduce/kernels.h"

#include "runtime/ops/allreduce/plan.h"

namespace sglk {
namespace {

const Kernel<AllReduceArgs, DType> kOneStage{{.file = "allreduce/one_stage.hip",
                                              .function = "all_reduce_one_stage",
                                              .threads = kAllReduceThreads,
                                              .resident_blocks = kChannelsPerComputeUnit},
                                             float_types()};

const Kernel<AllReduceArgs, DType, int> kTwoStage{
    {.file = "allreduce/two_stage.hip",
     .function = "all_reduce_two_stage",
     .threads = kAllReduceThreads,
     .resident_blocks = kChannelsPerComputeUnit,
     .exists = [](DType dtype,
                  int code_bits) { return dtype != DType::kFloat32 || code_bits == kUnquantized; }},
    float_types(),
    {{kUnquantized, "exact", "sglk::kUnquantized"}, {8, "int8", "8"}, {6, "int6", "6"}, {4, "int4", "4"}}};

}  // namespace

Launcher<AllReduceArgs> all_reduce_kernel(bool one_stage, DType dtype, int code_bits) {
  return one_stage ? kOneStage.variant(dtype) : kTwoStage.variant(dtype, code_bits);
}

void load_all_reduce_kernels(Device& device, std::span<const DType> dtypes, std::span<const int> code_bits) {
  for (const DType dtype : dtypes) {
    kOneStage.variant(dtype).load(device);
    for (const int bits : code_bits) kTwoStage.variant(dtype, bits).load(device);
  }
}

}  // namespace sglk
