#include <algorithm>

#include "kernel_sources/moe/align_args.h"
#include "runtime/jit/kernel.h"
#include "runtime/ops/tiles.h"
#include "runtime/torch/operator.h"

namespace sglk {
namespace {

// Each bucket has two counters in LDS.
constexpr int kMostBuckets = 6000;

constexpr int histogram_bytes(int64_t buckets) {
  return static_cast<int>(buckets * sizeof(u32));
}

const Kernel<CountArgs, DType, bool> kCountSpans{
    {.file = "moe/count_spans.hip",
     .function = "count_spans",
     .threads = kMostAlignThreads,
     .dynamic_lds_limit = [](const Target&) { return histogram_bytes(kMostBuckets); }},
    types({DType::kInt32, DType::kInt64}),
    flag("packed", "strided")};

const Kernel<AlignArgs, DType, bool> kAlignPairs{
    {.file = "moe/align.hip",
     .function = "align_pairs",
     .threads = kMostAlignThreads,
     .dynamic_lds_limit = [](const Target&) { return 2 * histogram_bytes(kMostBuckets); }},
    types({DType::kInt32, DType::kInt64}),
    flag("packed", "strided")};

// How the pairs are divided among workgroups.
struct Plan {
  int64_t spans;
  int64_t pairs_per_span;
  int64_t shares_per_span;
  int64_t pairs_per_share;
  int threads;
};

Plan plan_for(int64_t pairs, int64_t buckets, int64_t slots, const Device& device) {
  constexpr int kMostPairsInOneSpan = 16384, kPairsPerSpan = 4096, kPairsPerShare = 128;
  const int64_t units = device.compute_units();
  const int wave = device.target().wave_size;
  Plan plan{};
  plan.spans = pairs <= kMostPairsInOneSpan
                   ? 1
                   : std::clamp<int64_t>(ceil_div(pairs, kPairsPerSpan), 2, std::max<int64_t>(2, units / 2));
  plan.pairs_per_span = round_up(ceil_div(pairs, plan.spans), kAlignRun);
  plan.threads = static_cast<int>(std::clamp<int64_t>(
      round_up(std::max(buckets, plan.pairs_per_span / kAlignRun), wave), 128, kMostAlignThreads));
  const int64_t wanted =
      std::max({ceil_div(pairs, kPairsPerShare), ceil_div(buckets * kLanesPerGap, plan.threads),
                ceil_div(slots, 4 * plan.threads)});
  plan.shares_per_span = std::max<int64_t>(std::min(wanted, units) / plan.spans, 1);
  plan.pairs_per_share = round_up(ceil_div(plan.pairs_per_span, plan.shares_per_span), kAlignRun);
  return plan;
}

void moe_align_block_size(Call& call, const Tensor& ids, int64_t buckets, int64_t block_size,
                          const Tensor& sorted, const Tensor& block_experts, const Tensor& total,
                          const Tensor& cumsum, bool pad, bool ignore_invalid) {
  call.expect("topk_ids", ids).of({DType::kInt32, DType::kInt64});
  require(ids.flat_row_stride().has_value(), "topk_ids has strides [", join(ids.strides, ", "),
          "], expected evenly spaced rows");
  require(buckets >= 1 && buckets <= kMostBuckets, "num_experts is ", buckets, ", expected from 1 to ",
          kMostBuckets);
  require(block_size >= 1 && block_size <= kMostItemsPerLaunch, "block_size is ", block_size,
          ", expected from 1 to ", kMostItemsPerLaunch);

  // The ids cannot be read here, so the outputs must have room for the worst of them.
  const int64_t count = ids.elements(), first_bucket = ignore_invalid ? 1 : 0;
  const int64_t most_blocks =
      (count + std::min(count, buckets - first_bucket) * (block_size - 1)) / block_size;
  Dim slots{"slots"}, blocks{"blocks"};
  call.expect("sorted_token_ids", sorted)
      .of(DType::kInt32)
      .shape({slots})
      .at_least(most_blocks * block_size)
      .contiguous();
  call.expect("experts_ids", block_experts)
      .of(DType::kInt32)
      .shape({blocks})
      .at_least(most_blocks)
      .contiguous();
  call.expect("num_tokens_post_pad", total).of(DType::kInt32).elements(1);
  call.expect("cumsum_buffer", cumsum).of(DType::kInt32).at_least(buckets + 1);
  require(slots <= kMostItemsPerLaunch, "sorted_token_ids has ", sorted.size(0),
          " elements, expected at most ", kMostItemsPerLaunch);

  const Plan plan = plan_for(count, buckets, pad ? slots : int64_t{0}, call.device());
  const bool packed = ids.is_contiguous() && reinterpret_cast<uintptr_t>(ids.data) % kPackBytes == 0;
  const bool has_columns = ids.rank() > 0 && count > 0;
  const Pairs pairs{.ids = ids.data,
                    .row_stride = *ids.flat_row_stride(),
                    .column_stride = has_columns ? ids.stride(-1) : 0,
                    .columns = Divisor(has_columns ? ids.size(-1) : 1),
                    .count = static_cast<u32>(count),
                    .per_span = static_cast<u32>(plan.pairs_per_span),
                    .first_bucket = static_cast<u32>(first_bucket),
                    .buckets = static_cast<u32>(buckets)};

  u32* span_counts = nullptr;
  const int64_t counted_spans = round_up(plan.spans, kAlignRun);
  if (plan.spans > 1) {
    span_counts = call.scratch<u32>(counted_spans * buckets);
    kCountSpans.variant(ids.dtype, packed)
        .launch(call,
                {.blocks = counted_spans, .threads = plan.threads, .lds_bytes = histogram_bytes(buckets)},
                {.pairs = pairs, .span_counts = span_counts, .threads = static_cast<u32>(plan.threads)});
  }
  kAlignPairs.variant(ids.dtype, packed)
      .launch(call,
              {.blocks = plan.shares_per_span,
               .threads = plan.threads,
               .blocks_y = plan.spans,
               .lds_bytes = 2 * histogram_bytes(buckets)},
              {.pairs = pairs,
               .sorted = sorted.as<i32>(),
               .block_experts = block_experts.as<i32>(),
               .total = total.as<i32>(),
               .span_counts = span_counts,
               .span_count_runs = static_cast<u32>(counted_spans / kAlignRun * buckets),
               .buckets = Divisor(buckets),
               .block_size = Divisor(block_size),
               .slots = static_cast<u32>(slots),
               .pairs_per_share = static_cast<u32>(plan.pairs_per_share),
               .shares_per_span = static_cast<u32>(plan.shares_per_span),
               .threads = static_cast<u32>(plan.threads),
               .grid_threads = static_cast<u32>(plan.spans * plan.shares_per_span * plan.threads),
               .pad = pad});
}

const Operator<moe_align_block_size> kMoeAlignBlockSize{
    "moe_align_block_size(Tensor topk_ids, int num_experts, int block_size, Tensor! sorted_token_ids, "
    "Tensor! experts_ids, Tensor! num_tokens_post_pad, Tensor! cumsum_buffer, bool pad_sorted_token_ids, "
    "bool ignore_invalid_expert=False) -> ()"};

}  // namespace
}  // namespace sglk
