// Finishes the requests that lay in several ranges. Neighbouring lanes share the parts of eight columns of
// one row.
#include "kernel_sources/attention/norm.h"
#include "kernel_sources/attention/schedule.h"

namespace sglk {

struct Part {
  Norm norm;
  Floats<kMergedRun> sums{};

  SGLK_DEVICE void add(const Part& other) {
    sums = sums * norm.raise_peak(other.norm.peak);
    const float factor = fast_exp2(other.norm.peak - norm.peak);
    norm.total += other.norm.total * factor;
    sums = sums + other.sums * factor;
  }
};

SGLK_DEVICE void merge_parts(const MergeArgs& args) {
  constexpr u32 kBatch = 4;  // parts in flight
  const Batch& batch = args.batch;
  const Output& output = args.output;
  const u32 thread = block_index() * kMergeThreads + thread_index(), lanes = 1U << args.log2_of_lanes;
  const u32 lane = thread % lanes, run = thread >> args.log2_of_lanes,
            column = run % (1U << args.log2_of_runs) * kMergedRun;
  const u32 of_batch = run >> args.log2_of_runs, index = of_batch / args.request_rows;
  const u32 head = of_batch % args.request_rows % batch.key_heads,
            row = of_batch % args.request_rows / batch.key_heads;

  const StageLine line(batch);
  const Request request(batch, minimum(index, batch.requests - 1));
  const u32 start = line.start_of(request.index, request.first);
  const u32 first = line.range_of(start), last = line.range_of(start + line.stages_of(request) - 1);
  const bool has_work = first < last && index < batch.requests && row < request.tokens * batch.group.value();
  if (ballot(has_work) == 0) return;

  Part merged;
#pragma unroll 1
  for (u32 range = first + lane; has_work && range <= last; range += kBatch * lanes) {
    Part parts[kBatch];
#pragma unroll
    for (u32 i = 0; i < kBatch; ++i) {
      const u32 own = minimum(range + i * lanes, last),
                at = part_row(batch, output, line.part_of(own, own == first), head, row);
      parts[i] = {load(offset_by(reinterpret_cast<const Norm*>(output.part_norms), at)),
                  load_pack<kMergedRun>(
                      offset_by(output.part_sums, (at << args.log2_of_runs) * kMergedRun + column))};
    }
    issue_loads();
#pragma unroll
    for (u32 i = 0; i < kBatch; ++i) {
      if (range + i * lanes <= last) merged.add(parts[i]);
    }
  }
#pragma unroll 1
  for (u32 bit = 1; bit < lanes; bit *= 2) {
    const u32 other = lane_index() ^ bit;
    merged.add({shuffle(merged.norm, other), shuffle(merged.sums, other)});
  }
  if (!has_work || lane != 0) return;

  const u32 query_head = head * batch.group.value() + row % batch.group,
            token = request.first.token + row / batch.group;
  u8* out = output.out.data + query_head * output.out.head_stride + u64{token} * output.out.row_stride;
  const float factor = merged.norm.finish(output, query_head);
  store_pack(reinterpret_cast<AnyHalf*>(out) + column, narrow<AnyHalf>(merged.sums * factor, args.format));
}

}  // namespace sglk
