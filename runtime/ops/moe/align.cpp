#include "runtime/ops/moe/align.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernel_sources/moe/align_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

Axis<DType> id_types() {
  return types({DType::kInt32, DType::kInt64});
}

constexpr std::array kBucketsPerThread{1, 3, kMaxBucketsPerThread};

Axis<int> bucket_counts() {
  return numbers("buckets", {kBucketsPerThread[0], kBucketsPerThread[1], kBucketsPerThread[2]});
}

constexpr int kWidestWave = 64;

// Strided ids are rare, so one variant of each kernel serves them all.
bool is_id_layout(DType dtype, bool aligned) {
  return aligned || dtype == DType::kInt32;
}

const Kernel<AlignWaveArgs, DType, bool> kAlignWave{
    {.file = "moe/align_wave.hip", .function = "align_wave", .threads = kWidestWave, .exists = is_id_layout},
    id_types(),
    flag("aligned", "strided")};

bool is_specialized(DType dtype, bool aligned, int buckets_per_thread) {
  return is_id_layout(dtype, aligned) && (aligned || buckets_per_thread == kMaxBucketsPerThread);
}

const Kernel<AlignArgs, DType, bool, int> kAlignShort{{.file = "moe/align_short.hip",
                                                       .function = "align_short",
                                                       .threads = kAlignThreads,
                                                       .exists = is_specialized},
                                                      id_types(),
                                                      flag("aligned", "strided"),
                                                      bucket_counts()};

const Kernel<AlignArgs, DType, bool> kCountShares{{.file = "moe/align_long.hip",
                                                   .function = "count_shares",
                                                   .threads = kAlignThreads,
                                                   .exists = is_id_layout},
                                                  id_types(),
                                                  flag("aligned", "strided")};

const Kernel<AlignArgs, DType, bool, int> kPlaceShares{{.file = "moe/align_long.hip",
                                                        .function = "place_shares",
                                                        .threads = kAlignThreads,
                                                        .exists = is_specialized},
                                                       id_types(),
                                                       flag("aligned", "strided"),
                                                       bucket_counts()};

const Kernel<AlignGlobalArgs> kCountGlobal{
    {.file = "moe/align_global.hip", .function = "count_global", .threads = kAlignThreads}};
const Kernel<AlignGlobalArgs> kScanGlobal{
    {.file = "moe/align_global.hip", .function = "scan_global", .threads = kAlignThreads}};
const Kernel<AlignGlobalArgs> kPlaceGlobal{
    {.file = "moe/align_global.hip", .function = "place_global", .threads = kAlignThreads}};

constexpr int kMaxGlobalBuckets = 1 << 20;

// A call that has passed its checks.
struct Alignment {
  Pairs pairs;
  IdStrides strides;
  Blocks blocks;
  DType id_type;
  bool aligned;
};

void align_in_one_wave(Call& call, const Alignment& job) {
  constexpr int kStoresPerLane = 4, kWavesPerUnit = 16;
  const int wave = call.target().wave_size;
  const int64_t slots = job.blocks.padded_slots;
  const int64_t waves = std::clamp<int64_t>(ceil_div(slots, kStoresPerLane * wave), 1,
                                            int64_t{kWavesPerUnit} * call.device().compute_units());
  const int64_t slots_per_wave = waves == 1 ? kMaxItemsPerLaunch : round_up(ceil_div(slots, waves), wave);
  kAlignWave.variant(job.id_type, job.aligned)
      .launch(call, {.blocks = waves, .threads = wave},
              {.pairs = job.pairs,
               .slots_per_wave = static_cast<u32>(slots_per_wave),
               .blocks = job.blocks,
               .strides = job.strides});
}

// One CU is slow to scatter, so even a few pairs are spread over several.
int64_t short_placers(const Pairs& pairs, int64_t compute_units) {
  constexpr int kMinShare = 64;
  return std::max<int64_t>(std::min<int64_t>(ceil_div(pairs.count, kMinShare), compute_units / 2),
                           ceil_div(pairs.count, kAlignThreads));
}

// More placers have fewer pairs each, but more rows of counts to add up. This is where the two costs meet.
int64_t long_placers(const Pairs& pairs, int64_t compute_units) {
  constexpr double kCountsPerPair = 5, kRowOverhead = 128;  // in the time that one count takes
  const auto balanced =
      static_cast<int64_t>(std::sqrt(kCountsPerPair * pairs.count / (pairs.buckets + kRowOverhead)));
  return round_up(std::clamp<int64_t>(balanced, 1, compute_units), kAlignRun);
}

struct Padding {
  int64_t workgroups;
  int log2_of_gap_lanes;
};

// Enough for every bucket's gap, and for the tail, which takes the slots of dropped pairs too.
Padding plan_padding(const Alignment& job, int64_t compute_units) {
  constexpr int kSlotsPerThread = 4, kPairsPerThread = 32, kUsualGapLanes = 16;
  if (job.blocks.padded_slots == 0) return {};
  const int64_t gaps = job.pairs.buckets + 1, most_threads = compute_units / 2 * kAlignThreads;
  const int64_t wanted_lanes = std::max<int64_t>(job.blocks.size.value() / kSlotsPerThread, kUsualGapLanes);
  const int log2_of_gap_lanes =
      static_cast<int>(std::bit_width<u64>(std::min(wanted_lanes, most_threads / gaps) / 2));
  const int64_t spare_slots = int64_t{job.blocks.padded_slots} - job.pairs.count;
  const int64_t for_tail =
      std::min(spare_slots / kSlotsPerThread + job.pairs.count / kPairsPerThread, most_threads);
  return {ceil_div(std::max(gaps << log2_of_gap_lanes, for_tail), kAlignThreads), log2_of_gap_lanes};
}

// What a second launch costs, as the pairs that every workgroup could count in that time. H100.
const Constant kPairsPerLaunch{"align_pairs_per_launch", 24576};

// Whether a second launch costs less than having every workgroup count everything. Its cost grows
// with the buckets.
bool takes_two_launches(const Call& call, const Pairs& pairs) {
  constexpr int kPairsPerBucket = 12;
  return pairs.count > std::min<int64_t>(call.constant(kPairsPerLaunch) + kPairsPerBucket * pairs.buckets,
                                         int64_t{call.device().compute_units()} * kAlignThreads);
}

void align_in_workgroups(Call& call, const Alignment& job) {
  const int64_t units = call.device().compute_units();
  const bool is_long = takes_two_launches(call, job.pairs);
  const int64_t placers = is_long ? long_placers(job.pairs, units) : short_placers(job.pairs, units);
  const Padding padding = plan_padding(job, units);
  const AlignArgs args{
      .pairs = job.pairs,
      .share = static_cast<u32>(round_up(ceil_div(job.pairs.count, placers), kAlignRun)),
      .placers = static_cast<u32>(placers),
      .padding_threads = static_cast<u32>(padding.workgroups * kAlignThreads),
      .log2_of_gap_lanes = static_cast<u32>(padding.log2_of_gap_lanes),
      .blocks = job.blocks,
      .share_counts = is_long ? call.scratch<u32>(placers * (job.pairs.buckets + 1)) : nullptr,
      .strides = job.strides};
  const int owned = job.aligned
                        ? *std::ranges::upper_bound(kBucketsPerThread, job.pairs.buckets / kAlignThreads)
                        : kMaxBucketsPerThread;
  if (is_long) kCountShares.variant(job.id_type, job.aligned).launch(call, {.blocks = placers}, args);
  (is_long ? kPlaceShares : kAlignShort)
      .variant(job.id_type, job.aligned, owned)
      .launch(call, {.blocks = placers + padding.workgroups}, args);
}

void align_in_global_memory(Call& call, const Alignment& job) {
  const int64_t words = round_up(job.pairs.buckets, kGlobalScanRound);
  const AlignGlobalArgs args{.pairs = job.pairs,
                             .blocks = job.blocks,
                             .bucket_words = call.scratch<u32>(words),
                             .strides = job.strides};
  const auto covering = [](u32 items) { return LaunchShape{.blocks = items / kAlignThreads + 1}; };
  call.device().driver().zero(call.device().ordinal(), call.stream(), args.bucket_words, words * sizeof(u32));
  kCountGlobal.variant().launch(call, covering(std::max(job.pairs.count, job.blocks.padded_slots)), args);
  kScanGlobal.variant().launch(call, {.blocks = 1}, args);
  kPlaceGlobal.variant().launch(call, covering(job.pairs.count), args);
}

void align(Call& call, const Alignment& job) {
  if (job.pairs.buckets > kMaxBuckets) {
    align_in_global_memory(call, job);
  } else if (job.pairs.count <= static_cast<u32>(call.target().wave_size)) {
    align_in_one_wave(call, job);
  } else {
    align_in_workgroups(call, job);
  }
}

// The ids cannot be read here, so the outputs must have room for the worst of them.
int64_t most_blocks_for(int64_t pairs, int64_t buckets, int64_t block_size) {
  return (pairs + std::min(pairs, buckets) * (block_size - 1)) / block_size;
}

void moe_align_block_size(Call& call, const Tensor& ids, int64_t buckets, int64_t block_size,
                          const Tensor& sorted, const Tensor& block_experts, const Tensor& total,
                          const Tensor& cumsum, bool pad, bool ignore_invalid) {
  call.expect("topk_ids", ids).of({DType::kInt32, DType::kInt64});
  require(ids.flat_row_stride().has_value(), "topk_ids has strides [", join(ids.strides, ", "),
          "], expected evenly spaced rows");
  require(buckets >= 1 && buckets <= kMaxGlobalBuckets, "num_experts is ", buckets, ", expected from 1 to ",
          kMaxGlobalBuckets);
  require(block_size >= 1 && block_size <= kMaxItemsPerLaunch, "block_size is ", block_size,
          ", expected from 1 to ", kMaxItemsPerLaunch);

  const int64_t count = ids.elements(), used_buckets = ignore_invalid ? buckets - 1 : buckets;
  const int64_t most_blocks = most_blocks_for(count, used_buckets, block_size);
  require(count <= kMaxItemsPerLaunch, "topk_ids has ", count, " elements, expected at most ",
          kMaxItemsPerLaunch);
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
  require(slots <= kMaxItemsPerLaunch, "sorted_token_ids has ", sorted.size(0),
          " elements, expected at most ", kMaxItemsPerLaunch);

  const bool has_columns = ids.rank() > 0 && count > 0;
  const bool aligned = ids.is_contiguous() && reinterpret_cast<uintptr_t>(ids.data) % kPackBytes == 0;
  const Alignment job{.pairs = {.ids = ids.data,
                                .count = static_cast<u32>(count),
                                .first_id = ignore_invalid ? 0 : -1,
                                .buckets = static_cast<u32>(used_buckets)},
                      .strides = {.row = *ids.flat_row_stride(),
                                  .column = has_columns ? ids.stride(-1) : 0,
                                  .columns = Divisor(has_columns ? ids.size(-1) : 1),
                                  .are_i64 = ids.dtype == DType::kInt64},
                      .blocks = {.sorted = sorted.as<i32>(),
                                 .experts = block_experts.as<i32>(),
                                 .total = total.as<i32>(),
                                 .size = Divisor(block_size),
                                 .padded_slots = pad ? static_cast<u32>(slots) : 0},
                      .id_type = aligned ? ids.dtype : DType::kInt32,
                      .aligned = aligned};
  align(call, job);
}

const Operator<moe_align_block_size> kMoeAlignBlockSize{
    "moe_align_block_size(Tensor topk_ids, int num_experts, int block_size, Tensor! sorted_token_ids, "
    "Tensor! experts_ids, Tensor! num_tokens_post_pad, Tensor! cumsum_buffer, bool pad_sorted_token_ids, "
    "bool ignore_invalid_expert=False) -> ()",
    {.may_overlap = {"cumsum_buffer"}}};

}  // namespace

SortedPairs sort_pairs(Call& call, const i32* ids, int64_t count, int64_t experts, int block_size) {
  const int64_t blocks = most_blocks_for(count, experts, block_size), slots = blocks * block_size;
  i32* sorted = call.scratch<i32>(slots + blocks + 1);
  const Blocks out{.sorted = sorted,
                   .experts = sorted + slots,
                   .total = sorted + slots + blocks,
                   .size = Divisor(block_size),
                   .padded_slots = static_cast<u32>(slots)};
  align(call, {.pairs = {.ids = ids, .count = static_cast<u32>(count), .buckets = static_cast<u32>(experts)},
               .strides = {.row = 1},
               .blocks = out,
               .id_type = DType::kInt32,
               .aligned = reinterpret_cast<uintptr_t>(ids) % kPackBytes == 0});
  return {out.sorted, out.experts, out.total, blocks};
}

}  // namespace sglk
