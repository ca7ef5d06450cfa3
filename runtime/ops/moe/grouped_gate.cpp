#include <algorithm>
#include <array>
#include <bit>

#include "kernel_sources/moe/grouped_gate_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

constexpr std::array kSlotCounts{4, 6, 8, 12, 16, 32};  // experts in each lane

const Kernel<GroupedGateArgs, int> kChooseFromGroups{
    {.file = "moe/grouped_gate.hip",
     .function = "choose_from_groups",
     .threads = kRowThreads,
     .resident_blocks = [](int slots) { return slots <= 8    ? 12
                                               : slots <= 16 ? 8
                                                             : 2; }},
    numbers("slots", {4, 6, 8, 12, 16, 32})};

void grouped_topk_sigmoid(Call& call, const Tensor& weights, const Tensor& experts, const Tensor& logits,
                          const Tensor& bias, int64_t num_groups, int64_t topk_groups, bool renormalize,
                          double routed_scale, int64_t num_shared, double shared_weight,
                          const std::optional<Tensor>& num_valid) {
  Dim tokens{"tokens"}, width{"experts"}, columns{"k + num_shared"};
  call.expect("gating_output", logits).floating().shape({tokens, width}).dense_rows();
  call.expect("correction_bias", bias).of(DType::kFloat32).shape({width}).contiguous();
  call.expect("topk_weights", weights).of(DType::kFloat32).shape({tokens, columns}).contiguous();
  call.expect("topk_ids", experts).of(DType::kInt32).shape({tokens, columns}).contiguous();
  if (num_valid) call.expect("num_valid", *num_valid).of(DType::kInt32).elements(1);
  require(num_groups >= 1 && width % num_groups == 0, "num_groups is ", num_groups,
          ", expected a divisor of the ", logits.size(1), " experts");
  require(topk_groups >= 1 && topk_groups <= num_groups, "topk_groups is ", topk_groups, ", expected 1 to ",
          num_groups);
  require(columns <= kGroupedGateLanes, "topk_weights has ", weights.size(1), " columns, expected at most ",
          kGroupedGateLanes);
  require(num_shared >= 0 && num_shared < columns, "num_shared is ", num_shared, ", expected 0 to ",
          columns - 1);
  const int64_t choices = columns - num_shared, candidates = topk_groups * (width / num_groups);
  require(choices <= candidates, "topk_weights has ", choices, " routed columns, expected at most the ",
          candidates, " experts of the kept groups");

  const int64_t groups = topk_groups == num_groups ? 1 : num_groups, group_size = width / groups;
  require(groups <= kGroupedGateLanes && (groups == 1 || group_size > 1), "num_groups is ", num_groups,
          ", expected at most ", kGroupedGateLanes, " groups, of two experts or more");
  const unsigned group_lanes = kGroupedGateLanes / std::bit_ceil<unsigned>(groups);
  const auto* slots = std::ranges::lower_bound(kSlotCounts, ceil_div(group_size, group_lanes));
  require(slots != kSlotCounts.end(), "gating_output has ", logits.size(1), " experts, expected at most ",
          groups * group_lanes * kSlotCounts.back());

  const int run = gate_pack_size(*slots, logits.element_bytes);
  launch_rows(call, kChooseFromGroups.variant(*slots), {tokens, kGroupedGateLanes},
              {.logits = rows_of("gating_output", logits.data, logits.stride(0) * logits.element_bytes, 0),
               .bias = bias.as<float>(),
               .valid_rows = data_or_null<i32>(num_valid),
               .groups = static_cast<u32>(groups),
               .kept_groups = static_cast<u32>(topk_groups),
               .group_size = static_cast<u32>(group_size),
               .log2_group_lanes = static_cast<u32>(std::countr_zero(group_lanes)),
               .format = float_format(logits.dtype),
               .aligned = group_size % run == 0 && logits.rows_are_aligned(run * logits.element_bytes) &&
                          bias.rows_are_aligned(kPackBytes),
               .renormalize = renormalize,
               .choices = static_cast<u32>(choices),
               .columns = static_cast<u32>(columns),
               .routed_scale = static_cast<float>(routed_scale),
               .shared_weight = static_cast<float>(shared_weight),
               .weights = weights.as<float>(),
               .experts = experts.as<i32>()});
}

const Operator<grouped_topk_sigmoid> kGroupedTopkSigmoid{
    "grouped_topk_sigmoid(Tensor! topk_weights, Tensor! topk_ids, Tensor gating_output, Tensor "
    "correction_bias, "
    "int num_groups, int topk_groups, bool renormalize, float routed_scale, int num_shared=0, "
    "float shared_weight=1., Tensor? num_valid=None) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
