// Divides a batch among workgroups, on the device, since a graph is replayed with other lengths.
//
// A request's rows are its tokens times the query heads of one key head, and a workgroup takes a block of
// them. Its keys come in stages: the cached ones, and then the new. If the work is split, the stages of all
// requests lie on one line, which is cut into equal ranges. A range finishes the requests that it holds
// whole, and leaves parts of at most two for the merge. Otherwise each block of rows has a workgroup for all
// its stages.
//
// Offsets are clamped to their tensors, so senseless ones give wrong rows and do no other harm.
#pragma once

#include "kernel_sources/attention/attention_args.h"
#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

// Where a request begins, in kv_indices and among the tokens.
struct Offsets {
  u32 key;
  u32 token;
};

SGLK_DEVICE Offsets offsets_of(const Batch& batch, u32 request) {
  const auto read = [](const i32* entry, u32 limit) {
    return minimum<u32>(maximum(load_constant(entry), 0), limit);
  };
  const u32 key = read(batch.kv_indptr + request, batch.listed);
  return {key, batch.qo_indptr ? read(batch.qo_indptr + request * batch.qo_words, batch.tokens) : request};
}

SGLK_DEVICE u32 distance(u32 from, u32 to) {
  return maximum(from, to) - from;
}

struct Request {
  SGLK_DEVICE Request(const Batch& batch, u32 number) : index(number), first(offsets_of(batch, number)) {
    const Offsets next = offsets_of(batch, number + 1);
    cached = distance(first.key, next.key);
    tokens = minimum(distance(first.token, next.token), batch.max_new);
    fresh = batch.qo_indptr ? tokens : 0;
  }

  // With `?:`, LLVM may choose between the two addresses, which puts the request in scratch memory.
  SGLK_DEVICE u32 keys(bool are_new) const { return cached + are_new * (fresh - cached); }

  u32 index;
  Offsets first;
  u32 cached;  // keys
  u32 fresh;   // likewise
  u32 tokens;
};

class StageLine {
 public:
  // Ranges are measured in keys, so that requests of equal length, as under a window, each begin one.
  SGLK_DEVICE explicit StageLine(const Batch& batch) : batch_(batch), first_key_(offsets_of(batch, 0).key) {
    const Offsets end = offsets_of(batch, batch.requests);
    const u32 stage_keys = 1U << batch.log2_of_stage_keys,
              odd_keys = distance(first_key_, end.key) % stage_keys;
    const u32 total = start_of(batch.requests, end) * stage_keys + odd_keys;
    range_keys_ = maximum((total + batch.ranges.value() - 1) / batch.ranges, stage_keys);
  }

  SGLK_DEVICE u32 first_stage_of(u32 range) const { return range * range_keys_ >> batch_.log2_of_stage_keys; }

  // Each request has a spare stage for each list of keys, so its start needs no sum over the others.
  SGLK_DEVICE u32 start_of(u32 request, Offsets first) const {
    const u32 shift = batch_.log2_of_stage_keys,
              cached = (distance(first_key_, first.key) >> shift) + request;
    return batch_.qo_indptr ? cached + (first.token >> shift) + request : cached;
  }

  // At least one, so that a request without keys gets its zeros.
  SGLK_DEVICE u32 stages_of(const Request& request) const {
    const u32 shift = batch_.log2_of_stage_keys, spare = (1U << shift) - 1;
    return maximum(((request.cached + spare) >> shift) + ((request.fresh + spare) >> shift), 1U);
  }

  // The quotient is small, so a float's is off by one at most.
  SGLK_DEVICE u32 range_of(u32 stage) const {
    const float ranges = batch_.ranges.value() - 1;
    const u32 last_key = ((stage + 1) << batch_.log2_of_stage_keys) - 1;
    u32 range = minimum(last_key * fast_reciprocal(opaque<float>(range_keys_)), ranges);
    range -= range * range_keys_ > last_key;
    return minimum(range + ((range + 1) * range_keys_ <= last_key), batch_.ranges.value() - 1);
  }

  static SGLK_DEVICE u32 part_of(u32 range, bool has_first_stage) { return 2 * range + has_first_stage; }

 private:
  const Batch& batch_;
  u32 first_key_;
  u32 range_keys_;
};

// The last request whose `start(request)` is at most `place`. Each round's lanes look at evenly spaced ones.
template <class Start>
SGLK_DEVICE u32 find_request(u32 requests, u32 place, Start start) {
  u32 first = 0;
  while (requests > 1) {
    const u32 stride = ceil_div(requests, u32{kWaveSize}), own = lane_index() * stride;
    const bool is_before = start(first + minimum(own, requests - 1)) <= place;
    const u32 skipped = (maximum(popcount(ballot(is_before && own < requests)), 1) - 1) * stride;
    first += skipped;
    requests = minimum(stride, requests - skipped);
  }
  return first;
}

// What a workgroup does for one request.
struct Task {
  static constexpr u32 kWhole = ~0U;

  Request request;
  u32 head;
  u32 first_row;
  u32 first_stage = 0;
  u32 end_stage = ~0U;
  u32 part = kWhole;
  bool is_last = true;  // of the workgroup
};

// The workgroup's stretch of the line. If the work is not split, the line holds blocks of rows, of `kRows`.
template <u32 kRows>
class Stretch {
 public:
  SGLK_DEVICE explicit Stretch(const AttentionArgs& args)
      : batch_(args.batch),
        line_(batch_),
        range_(block_index() / batch_.key_heads / args.row_blocks),
        block_(block_index() / batch_.key_heads % args.row_blocks) {
    // Later rows see more keys, so they go first.
    begin_ = batch_.is_split ? line_.first_stage_of(range_) : args.row_blocks.value() - 1 - block_;
    end_ = batch_.is_split ? line_.first_stage_of(range_ + 1) : begin_ + 1;
  }

  SGLK_DEVICE u32 first_request() const {
    return find_request(batch_.requests, begin_,
                        [&](u32 request) { return start_of(request, offsets_of(batch_, request)); });
  }

  SGLK_DEVICE Task task_for(u32 index) const {
    Task task{Request(batch_, index), block_index() % batch_.key_heads, block_ * kRows};
    const u32 start = start_of(index, task.request.first);
    if (batch_.is_split) {
      const u32 stages = line_.stages_of(task.request);
      task.first_stage = distance(start, begin_);
      task.end_stage = minimum(distance(start, end_), stages);
      if (task.first_stage > 0 || task.end_stage < stages)
        task.part = line_.part_of(range_, task.first_stage == 0);
      task.is_last = start + stages >= end_ || index + 1 == batch_.requests;
    } else {
      task.first_row = distance(start, begin_) * kRows;
    }
    if (task.first_row >= task.request.tokens * batch_.group.value()) task.end_stage = 0;
    return task;
  }

 private:
  SGLK_DEVICE u32 start_of(u32 request, Offsets first) const {
    return batch_.is_split ? line_.start_of(request, first)
                           : first.token * batch_.group.value() / kRows + request;
  }

  const Batch& batch_;
  StageLine line_;
  u32 range_;
  u32 block_;
  u32 begin_;
  u32 end_;
};

}  // namespace sglk
