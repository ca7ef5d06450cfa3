#include "kernel_sources/rope/rope_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

// Heads that are not aligned are rare with a table of another dtype, so one variant serves them all.
bool has_access(DType heads, DType table, RopeAccess access) {
  return table == heads || (table == DType::kFloat32 && access != RopeAccess::kTwoElements);
}

bool is_specialized(DType heads, DType table, bool /*is_neox*/, RopeAccess access) {
  return is_variant_type(heads, access == RopeAccess::kPack) && has_access(heads, table, access);
}

const Kernel<RopeArgs, DType, DType, bool, RopeAccess> kRope{
    {.file = "rope/rope.hip", .function = "rope", .threads = kRowThreads, .exists = is_specialized},
    with_any_half(float_types()),
    with_any_half(float_types()),
    flag("neox", "interleaved"),
    choices<RopeAccess>({{RopeAccess::kPack, "aligned"},
                         {RopeAccess::kTwoElements, "by_two"},
                         {RopeAccess::kElement, "unaligned"}})};

struct CheckedHeads {
  RopeHeads layout{};
  int64_t count = 0;
};

// The axes of `positions`, then either [heads, head_size] or [heads * head_size].
CheckedHeads check_heads(Call& call, const char* name, const Tensor& tensor, const Tensor& positions,
                         DType dtype, int64_t head_size) {
  const Expectation expectation = call.expect(name, tensor).of(dtype).dense_rows();
  const bool batched = positions.rank() == 2, flat = tensor.rank() <= positions.rank() + 1;
  const int64_t batches = positions.size(0), tokens = positions.size(-1);
  Dim heads{"heads"};
  if (batched && flat) expectation.shape({batches, tokens, times(head_size, heads)});
  if (batched && !flat) expectation.shape({batches, tokens, heads, head_size});
  if (!batched && flat) expectation.shape({tokens, times(head_size, heads)});
  if (!batched && !flat) expectation.shape({tokens, heads, head_size});

  const int64_t head_stride = flat && heads > 1 ? head_size : flat ? 0 : tensor.stride(-2);
  return {.layout = {.data = tensor.data,
                     .batch_stride = batched ? tensor.stride(0) : 0,
                     .token_stride = tensor.stride(positions.rank() - 1),
                     .head_stride = head_stride},
          .count = heads};
}

void rotary_embedding(Call& call, const Tensor& positions, const Tensor& query,
                      const std::optional<Tensor>& key, int64_t head_size, const Tensor& cos_sin_cache,
                      bool is_neox) {
  Dim tokens{"tokens"}, max_position{"max_position"}, pairs{"pairs"};
  call.expect("query", query).floating();
  const Expectation position_checks = call.expect("positions", positions).of(DType::kInt64);
  if (positions.rank() != 2) position_checks.shape({tokens});
  call.expect("cos_sin_cache", cos_sin_cache)
      .of({query.dtype, DType::kFloat32})
      .shape({max_position, times(2, pairs)})
      .dense_rows();
  require(head_size > 0 && head_size <= kMaxItemsPerLaunch, "head_size is ", head_size,
          ", expected 1 to 2^30");
  require(pairs > 0 && 2 * pairs <= head_size, "cos_sin_cache has ", cos_sin_cache.size(1),
          " columns, expected 2 to head_size = ", head_size);
  const CheckedHeads queries = check_heads(call, "query", query, positions, query.dtype, head_size);
  const CheckedHeads keys =
      key ? check_heads(call, "key", *key, positions, query.dtype, head_size) : CheckedHeads{};
  const int64_t heads = queries.count + keys.count;
  require(std::max(positions.elements(), heads) <= kMaxItemsPerLaunch, "query has too many tokens or heads, ",
          "expected at most ", kMaxItemsPerLaunch);
  require(max_position > 0 || positions.elements() == 0,
          "cos_sin_cache has no rows, expected one for each position");

  if (positions.elements() == 0) return;

  const auto allows = [&](RopeAccess access) {
    const int run = rope_run(access, query.element_bytes), bytes = run * query.element_bytes;
    const bool run_is_a_pair = !is_neox && run == 2;  // and so needs one table entry at a time
    const int table_bytes = std::min(run * cos_sin_cache.element_bytes, kPackBytes);
    return has_access(query.dtype, cos_sin_cache.dtype, access) && queries.layout.head_stride % run == 0 &&
           keys.layout.head_stride % run == 0 && query.rows_are_aligned(bytes) &&
           (!key || key->rows_are_aligned(bytes)) &&
           (run_is_a_pair || (pairs % run == 0 && cos_sin_cache.rows_are_aligned(table_bytes)));
  };
  const RopeAccess access = allows(RopeAccess::kPack)          ? RopeAccess::kPack
                            : allows(RopeAccess::kTwoElements) ? RopeAccess::kTwoElements
                                                               : RopeAccess::kElement;
  const int64_t threads_per_head = ceil_div(int64_t{pairs}, rope_run(access, query.element_bytes));
  const int64_t threads_per_token =
      threads_per_head * ceil_div(heads, rope_heads_per_thread(access, query.element_bytes));
  const auto type_of = [&](const Tensor& tensor) {
    return variant_type(tensor.dtype, access == RopeAccess::kPack);
  };
  launch_rows(call, kRope.variant(type_of(query), type_of(cos_sin_cache), is_neox, access),
              {.rows = positions.elements(), .lanes = threads_per_token},
              {.query = queries.layout,
               .key = keys.layout,
               .token_positions = positions.as<i64>(),
               .position_batch_stride = positions.rank() == 2 ? positions.stride(0) : 0,
               .position_token_stride = positions.stride(-1),
               .table = cos_sin_cache.data,
               .table_stride = cos_sin_cache.stride(0),
               .positions = static_cast<u64>(max_position),
               .query_heads = static_cast<u32>(queries.count),
               .heads = static_cast<u32>(heads),
               .pairs = static_cast<u32>(pairs),
               .threads_per_head = Divisor(threads_per_head),
               .tokens_per_batch = Divisor(positions.size(-1)),
               .format = float_format(query.dtype)});
}

const Operator<rotary_embedding> kRotaryEmbedding{
    "rotary_embedding(Tensor positions, Tensor! query, Tensor!? key, int head_size, Tensor cos_sin_cache, "
    "bool is_neox) -> ()"};

}  // namespace
}  // namespace sglk
