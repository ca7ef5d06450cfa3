#include <algorithm>
#include <array>
#include <cmath>

#include "kernel_sources/moe/gate_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

// How a row lies in registers.
struct RowLayout {
  int lanes;
  int slots;  // experts in each lane

  constexpr int capacity() const { return lanes * slots; }
  bool operator==(const RowLayout&) const = default;
};

// Both lists are in order of capacity. A few rows finish soonest when each is spread thinly; many rows take
// the fewest instructions when several share a wave.
constexpr std::array<RowLayout, 7> kSpreadLayouts{
    {{32, 2}, {32, 4}, {32, 8}, {32, 12}, {32, 16}, {32, 24}, {32, 32}}};
constexpr std::array<RowLayout, 7> kSharedLayouts{
    {{4, 8}, {8, 8}, {8, 16}, {16, 12}, {16, 16}, {16, 24}, {16, 32}}};

// For few choices among few experts.
constexpr RowLayout kShortestRow{1, kShortRowExperts / 2}, kShortRow{1, kShortRowExperts};

// For the segments of rows wider than those.
constexpr RowLayout kShortSegment{kSegmentLanes, 12}, kLongSegment{kSegmentLanes, 16};
constexpr int kMaxExperts = kMaxSegments * kLongSegment.capacity();

bool is_listed(int lanes, int slots) {
  const RowLayout layout{lanes, slots};
  return std::ranges::count(kSpreadLayouts, layout) + std::ranges::count(kSharedLayouts, layout) > 0;
}

// Wider rows share a wave only on wave64, where a whole wave for a row costs twice as much. H100, and
// counted.
bool suits(const Target& target, int lanes, int slots) {
  return lanes != 16 || slots <= 12 || target.wave_size == 64;
}

// Left alone, a compiler takes registers that would be better spent on more rows in flight.
int resident_blocks(int /*lanes*/, int slots) {
  if (slots <= 8) return 12;
  return slots <= 16 ? 8 : 4;
}

// The dtype of the logits changes only how they are loaded, so it is a run-time argument.
const Kernel<GateArgs, int, int> kChooseExperts{{.file = "moe/gate.hip",
                                                 .function = "choose_experts",
                                                 .threads = kRowThreads,
                                                 .resident_blocks = resident_blocks,
                                                 .exists = is_listed,
                                                 .exists_on = suits},
                                                numbers("lanes", {4, 8, 16, 32}),
                                                numbers("slots", {2, 4, 8, 12, 16, 24, 32})};

const Kernel<GateArgs, int> kChooseFromShortRows{
    {.file = "moe/short_gate.hip", .function = "choose_from_short_rows", .threads = kRowThreads},
    numbers("slots", {kShortestRow.slots, kShortRow.slots})};

const Kernel<GateArgs, int> kChooseFromWideRows{
    {.file = "moe/wide_gate.hip",
     .function = "choose_from_wide_rows",
     .threads = kMaxSegments * kSegmentLanes,
     .resident_blocks = 2,
     .dynamic_lds_limit = [](const Target&) -> int { return kMaxExperts * sizeof(ListedExpert); }},
    numbers("slots", {kShortSegment.slots, kLongSegment.slots})};

// From this many rows for each CU, several rows share a wave. H100. Counted on wave64, where it is the number
// at which each SIMD would otherwise have four waves to issue.
const Constant kRowsPerCu{"gate_rows_per_cu", 32, 16};

// That of a whole row if one has room for it, and otherwise that of its segments.
RowLayout layout_for(const Call& call, int64_t rows, int64_t width, int64_t choices) {
  const auto fits = [width](RowLayout layout) { return layout.capacity() >= width; };
  if (fits(kShortRow) && choices <= kShortRowChoices) return fits(kShortestRow) ? kShortestRow : kShortRow;
  const auto* shared = std::ranges::find_if(kSharedLayouts, fits);
  if (shared != kSharedLayouts.end() && suits(call.target(), shared->lanes, shared->slots)) {
    // Sharing lengthens a row's work by its slots, unless its choices also need more than one batch.
    constexpr int kManySlots = 16;
    const int cost = choices <= shared->lanes ? std::min(shared->slots, kManySlots) : kManySlots;
    if (rows * kManySlots >= cost * call.per_gpu(kRowsPerCu)) return *shared;
  }
  const auto* spread = std::ranges::find_if(kSpreadLayouts, fits);
  if (spread != kSpreadLayouts.end()) return *spread;
  const bool needs_more_short_ones =
      ceil_div(width, kShortSegment.capacity()) > ceil_div(width, kLongSegment.capacity());
  return needs_more_short_ones ? kLongSegment : kShortSegment;
}

void launch(Call& call, int64_t rows, RowLayout layout, const GateArgs& args) {
  const int segments = ceil_div(static_cast<int>(args.width), layout.capacity());
  if (segments == 1) {
    const int lanes = gate_lanes(layout.lanes, layout.slots, call.target().wave_size);
    const auto kernel = lanes == 1 ? kChooseFromShortRows.variant(layout.slots)
                                   : kChooseExperts.variant(layout.lanes, layout.slots);
    launch_rows(call, kernel, {rows, lanes}, args);
    return;
  }
  const int listed = segments * std::min(static_cast<int>(args.choices), layout.capacity());
  kChooseFromWideRows.variant(layout.slots)
      .launch(call,
              {.blocks = rows,
               .threads = round_up(segments * kSegmentLanes, call.target().wave_size),
               .lds_bytes = static_cast<int>(listed * sizeof(ListedExpert))},
              args);
}

void choose_experts(Call& call, Gate gate, const Tensor& weights, const Tensor& experts, const Tensor& logits,
                    bool renormalize, float cap, const std::optional<Tensor>& bias) {
  Dim tokens{"tokens"}, width{"experts"}, choices{"k"};
  call.expect("gating_output", logits).floating().shape({tokens, width}).dense_rows();
  call.expect("topk_weights", weights).of(DType::kFloat32).shape({tokens, choices}).contiguous();
  call.expect("topk_ids", experts).of(DType::kInt32).shape({tokens, choices}).contiguous();
  if (bias) call.expect("correction_bias", *bias).of(DType::kFloat32).shape({width}).contiguous();
  require(width <= kMaxExperts, "gating_output has ", logits.size(1), " experts, expected at most ",
          kMaxExperts);
  require(choices >= 1 && choices <= width, "topk_weights has ", weights.size(1),
          " columns, expected from 1 to the number of experts, ", logits.size(1));
  const int64_t row_bytes = logits.stride(0) * logits.element_bytes;
  require(row_bytes <= UINT32_MAX, "gating_output has rows ", row_bytes,
          " bytes apart, expected under 4 GiB");
  require(weights.elements() <= kMaxItemsPerLaunch, "topk_weights has ", weights.elements(),
          " elements, expected at most ", kMaxItemsPerLaunch);
  if (tokens == 0) return;

  const RowLayout layout = layout_for(call, tokens, width, choices);
  const int lanes = width > layout.capacity()
                        ? layout.lanes
                        : gate_lanes(layout.lanes, layout.slots, call.target().wave_size);
  const int run = gate_pack_size(layout.capacity() / lanes, logits.element_bytes);
  const bool aligned = width % run == 0 && logits.rows_are_aligned(run * logits.element_bytes) &&
                       (!bias || bias->rows_are_aligned(gate_pack_size(run, sizeof(float)) * sizeof(float)));
  const bool needs_scores = bias || cap != 0 || (gate == Gate::kSoftmax && !renormalize);
  launch(call, tokens, layout,
         {.logits = logits.data,
          .bias = data_or_null<float>(bias),
          .row_bytes = static_cast<u32>(row_bytes),
          .width = static_cast<u32>(width),
          .choices = static_cast<u32>(choices),
          .cap = cap,
          .format = float_format(logits.dtype),
          .gate = gate,
          .aligned = aligned,
          .renormalize = renormalize,
          .ranks_halves = logits.dtype != DType::kFloat32 && !needs_scores,
          .weights = weights.as<float>(),
          .experts = experts.as<i32>(),
          .reciprocal_of_cap = cap == 0 ? 0 : 1 / cap});
}

void topk_softmax(Call& call, const Tensor& weights, const Tensor& experts, const Tensor& logits,
                  bool renormalize, double softcapping, const std::optional<Tensor>& bias) {
  const auto cap = static_cast<float>(softcapping);
  require(softcapping == 0 || std::isnormal(cap), "moe_softcapping is ", softcapping,
          ", expected 0 or a finite number in float32's normal range");
  choose_experts(call, Gate::kSoftmax, weights, experts, logits, renormalize, cap, bias);
}

void topk_sigmoid(Call& call, const Tensor& weights, const Tensor& experts, const Tensor& logits,
                  bool renormalize, const std::optional<Tensor>& bias) {
  choose_experts(call, Gate::kSigmoid, weights, experts, logits, renormalize, 0, bias);
}

const OperatorOptions kNamedAsInPython{.wrapper_names = {{"topk_indices", "topk_ids"}}};

const Operator<topk_softmax> kTopkSoftmax{
    "topk_softmax(Tensor! topk_weights, Tensor! topk_indices, Tensor gating_output, bool renormalize, "
    "float moe_softcapping, Tensor? correction_bias) -> ()",
    kNamedAsInPython};
const Operator<topk_sigmoid> kTopkSigmoid{
    "topk_sigmoid(Tensor! topk_weights, Tensor! topk_indices, Tensor gating_output, bool renormalize, "
    "Tensor? correction_bias) -> ()",
    kNamedAsInPython};

}  // namespace
}  // namespace sglk
