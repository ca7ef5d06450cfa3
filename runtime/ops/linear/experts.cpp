// A gated layer of experts. With few tokens it takes two launches, and otherwise four: sort, gate and up,
// down, add.
#include <bit>
#include <numbers>

#include "runtime/operator/choose.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/ops/linear/methods.h"
#include "runtime/ops/linear/packed_weight.h"
#include "runtime/ops/moe/align.h"

namespace sglk {
namespace {

const Kernel<AddChoicesArgs> kAddChoices{
    {.file = "linear/add.hip", .function = "add_choices", .threads = kCopyThreads}};

constexpr int64_t kMaxExperts = 1024, kMaxChoices = 16;

// Tokens go in batches, which bounds the scratch memory and the grid.
constexpr int64_t kBatchBytes = 256 << 20, kBatchPairs = 1 << 15;

// Unsorted pairs of one expert each read its weights. Sorting pays from this many pairs for 100 experts.
// H100.
const Constant kSortedPairsPercent{"experts_sorted_pairs_percent", 40};

struct Layer {
  PackedWeight gate_up;
  PackedWeight down;
  const void* gate_up_bias;
  const void* down_bias;
  DType dtype;
  int64_t choices;
  Gate gate;
  float factor;

  int64_t count() const { return *down.count; }
  int64_t hidden() const { return down.matrix.outputs; }
  int64_t inner() const { return down.matrix.inputs; }
};

struct Batch {
  int64_t tokens;
  const u16* input;
  const i32* ids;
  const float* weights;
  u16* out;
  u16* activations;  // for each pair
  u16* results;      // likewise, if they are sorted
};

Method without_sorting(Method method, std::string_view name) {
  method.name = name;
  method.sorts = false;
  return method;
}

Chosen<Method> choose_method(Call& call, const Layer& layer, int64_t tokens) {
  const WeightFormat format =
      layer.gate_up.format == WeightFormat::kFineFp8 ? layer.gate_up.format : layer.down.format;
  const int64_t pairs = tokens * layer.choices;

  const Methods methods(call, format);

  // Routing is uneven, so with few rows a block has room for twice an expert's mean. With many, small blocks
  // waste less on padding.
  const int64_t rows = std::min(tokens, ceil_div(2 * pairs, layer.count()));
  Method by_rule = rows <= kMostDirectRows ? methods.direct(rows) : methods.staged(rows / 4);
  std::vector<Method> candidates = methods.near(by_rule, rows);
  if (pairs <= 2 * layer.count() && layer.choices <= methods.direct(1).most_waves()) {
    const Method unsorted = without_sorting(methods.direct(1), "unsorted");
    const Method wide = without_sorting(methods.widest(unsorted), "unsorted-wide");
    candidates.push_back(unsorted);
    if (wide.tiles > unsorted.tiles) candidates.push_back(wide);
    if (tokens == 1 || 100 * pairs < call.constant(kSortedPairsPercent) * layer.count()) by_rule = unsorted;
  }
  return choose(call, by_rule, candidates, [&] {
    return concat("experts ", layer.gate_up.describe(layer.dtype), " top ", layer.choices, " tokens ",
                  std::bit_ceil<uint64_t>(tokens));
  });
}

void run_batch(Call& call, const Layer& layer, const Batch& batch, const Chosen<Method>& chosen) {
  const Method& method = chosen.method;
  const int64_t pairs = batch.tokens * layer.choices;
  ProductArgs args{.rows = static_cast<u32>(pairs),
                   .routing = Routing::kEachPair,
                   .block_rows = 1,
                   .experts = batch.ids,
                   .expert_count = static_cast<u32>(layer.count()),
                   .choice_weights = batch.weights,
                   .factor = layer.factor,
                   .gate = layer.gate};
  Product product{.method = method, .dtype = layer.dtype, .row_blocks = pairs, .busy_row_blocks = pairs};
  if (method.sorts) {
    const SortedPairs sorted = sort_pairs(call, batch.ids, pairs, layer.count(), method.rows);
    args.routing = Routing::kSortedPairs;
    args.block_rows = method.rows;
    args.experts = sorted.block_experts;
    args.sorted_pairs = sorted.pairs;
    args.sorted_count = sorted.count;
    product.row_blocks = sorted.most_blocks;
    product.busy_row_blocks =
        std::max(pairs / method.rows, ceil_div(pairs * layer.count(), pairs + layer.count()));
  }
  const auto multiply = [&](const PackedWeight& weight, const void* bias, const u16* input, u16* out,
                            int doublings) {
    product.format = weight.format;
    product.doublings = doublings;
    args.weight = weight.matrix;
    args.bias = bias;
    args.input = input;
    args.input_stride = weight.matrix.inputs * sizeof(u16);
    args.sharers =
        Divisor(method.kind == Method::kStaged ? 1 : sharers_for(call, product, weight.matrix, args.choices));
    args.out = out;
    launch_product(call, product, args);
  };

  args.rows_of_input = Divisor(layer.choices);
  args.result = Result::kGated;
  multiply(layer.gate_up, layer.gate_up_bias, batch.input, batch.activations, chosen.doublings[0]);

  args.rows_of_input = Divisor(1);
  args.result = Result::kNarrowed;
  if (!method.sorts) {
    args.routing = Routing::kEachToken;
    args.choices = layer.choices;
    product.row_blocks = product.busy_row_blocks = args.rows = batch.tokens;
    return multiply(layer.down, layer.down_bias, batch.activations, batch.out, chosen.doublings[1]);
  }
  multiply(layer.down, layer.down_bias, batch.activations, batch.results, chosen.doublings[1]);
  kAddChoices.variant().launch(
      call, {.blocks = batch.tokens, .blocks_y = ceil_div(layer.hidden(), kCopyThreads * kAddedRun)},
      {.results = batch.results,
       .experts = batch.ids,
       .weights = batch.weights,
       .out = batch.out,
       .choices = static_cast<u32>(layer.choices),
       .width = static_cast<u32>(layer.hidden()),
       .expert_count = args.expert_count,
       .factor = layer.factor,
       .format = float_format(layer.dtype)});
}

// One of the two may be fine and the other not, if one's whole row is a group.
void expect_matching(const PackedWeight& gate_up, const PackedWeight& down, DType dtype) {
  const bool is_alike =
      is_int4(gate_up.format) == is_int4(down.format) && is_fp8(gate_up.format) == is_fp8(down.format);
  if (!is_alike || down.count != gate_up.count || down.matrix.outputs != gate_up.matrix.inputs ||
      2 * down.matrix.inputs != gate_up.matrix.outputs) {
    fail("gate_up is ", gate_up.describe(dtype), " and down is ", down.describe(dtype),
         ", expected [experts, 2 * inner, hidden] and [experts, hidden, inner] of one format");
  }
  require(*down.count <= kMaxExperts, "gate_up has ", *down.count, " experts, expected at most ",
          kMaxExperts);
}

void experts(Call& call, const Tensor& out, const Tensor& input, const Tensor& gate_up, const Tensor& down,
             const std::optional<Tensor>& gate_up_bias, const std::optional<Tensor>& down_bias,
             const Tensor& ids, const Tensor& weights, double alpha, double limit, double up_offset,
             double factor) {
  Dim tokens{"tokens"}, choices{"k"};
  call.expect("input", input).half();
  const PackedWeight first = expect_packed(call, "gate_up", gate_up, true, input.dtype);
  const PackedWeight second = expect_packed(call, "down", down, true, input.dtype);
  expect_matching(first, second, input.dtype);
  const int64_t count = *first.count, hidden = first.matrix.inputs, inner = second.matrix.inputs;
  call.expect("input", input).shape({tokens, hidden}).contiguous().aligned(kPackBytes);
  call.expect("out", out).of(input.dtype).shape({tokens, hidden}).contiguous();
  if (gate_up_bias)
    call.expect("gate_up_bias", *gate_up_bias).of(input.dtype).shape({count, 2 * inner}).contiguous();
  if (down_bias) call.expect("down_bias", *down_bias).of(input.dtype).shape({count, hidden}).contiguous();
  call.expect("topk_ids", ids).of(DType::kInt32).shape({tokens, choices}).contiguous();
  call.expect("topk_weights", weights).of(DType::kFloat32).shape({tokens, choices}).contiguous();
  require(choices >= 1 && choices <= kMaxChoices, "topk_ids has ", ids.size(1),
          " choices, expected from 1 to ", kMaxChoices);
  require(limit >= 0, "limit is ", limit, ", expected 0 or more, or infinity for none");
  if (tokens == 0) return;

  const Layer layer{.gate_up = first,
                    .down = second,
                    .gate_up_bias = data_or_null<void>(gate_up_bias),
                    .down_bias = data_or_null<void>(down_bias),
                    .dtype = input.dtype,
                    .choices = choices,
                    .gate = {static_cast<float>(-alpha * std::numbers::log2e), static_cast<float>(limit),
                             static_cast<float>(up_offset)},
                    .factor = static_cast<float>(factor)};
  const int64_t most_pairs = std::min<int64_t>(kBatchPairs, kBatchBytes / sizeof(u16) / (hidden + inner));
  const int64_t size =
      ceil_div(input.size(0), ceil_div(input.size(0), std::max<int64_t>(most_pairs / choices, 1)));
  const Chosen<Method> chosen =
      choose_method(call, layer, size);  // once, so that a token's batch changes no bit
  u16* activations = call.scratch<u16>(size * choices * (inner + (chosen.method.sorts ? hidden : 0)));
  for (int64_t token = 0; token < tokens; token += size) {
    run_batch(call, layer,
              {.tokens = std::min(size, tokens - token),
               .input = input.as<u16>() + token * hidden,
               .ids = ids.as<i32>() + token * choices,
               .weights = weights.as<float>() + token * choices,
               .out = out.as<u16>() + token * hidden,
               .activations = activations,
               .results = activations + size * choices * inner},
              chosen);
  }
}

const Operator<experts> kExperts{
    "experts(Tensor! out, Tensor input, Tensor gate_up, Tensor down, Tensor? gate_up_bias, "
    "Tensor? down_bias, Tensor topk_ids, Tensor topk_weights, float alpha, float limit, float up_offset, "
    "float factor) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
