#include "runtime/ops/allreduce/plan.h"

#include <algorithm>

namespace sglk {
namespace {

// Both sets of mailboxes. Beyond this, a barrier is already cheap beside the traffic between two of them.
constexpr int64_t kMaxChannelBytes = 256 << 10;

// One stage saves a barrier, and sends `ranks / 2` times as much over each link.
constexpr int64_t kMaxOneStageBytesOfAllRanks = 1 << 20;

int64_t most_channels(int compute_units) {
  return std::clamp(compute_units * kChannelsPerComputeUnit, 1, kMaxChannels);
}

}  // namespace

int64_t useful_region_bytes(int compute_units, int64_t message_bytes) {
  const int64_t one_step = std::min(message_bytes, most_channels(compute_units) * kMaxChannelBytes / 2);
  return std::max<int64_t>(kSmallestRegionBytes, sizeof(Control) + 2 * one_step);
}

RegionLayout lay_out_region(int ranks, int compute_units, int64_t region_bytes) {
  const int64_t bytes = region_bytes - static_cast<int64_t>(sizeof(Control));
  const int64_t row_bytes = 2 * ranks * kChunkBytes;
  const int64_t channels = std::min(most_channels(compute_units), bytes / row_bytes);
  const int64_t rows = std::min(bytes / channels, kMaxChannelBytes) / row_bytes;
  return {.ranks = ranks,
          .channels = static_cast<int>(channels),
          .mailbox_bytes = static_cast<int>(rows * kChunkBytes)};
}

Split split_message(const RegionLayout& layout, int64_t bytes, int code_bits) {
  const int64_t chunks = ceil_div(bytes, kChunkBytes);
  if (code_bits == kUnquantized && chunks <= layout.channels &&
      bytes * layout.ranks <= kMaxOneStageBytesOfAllRanks) {
    return {.one_stage = true, .channels = chunks};
  }
  // As few turns as the mailboxes allow, and then tiles just large enough, so that channels finish together.
  const int64_t rows = ceil_div(chunks, layout.ranks);
  const int64_t turns =
      ceil_div(rows, layout.channels * (layout.mailbox_bytes / chunk_wire_bytes(code_bits)));
  const int64_t tile_rows = ceil_div(rows, layout.channels * turns);
  return {.one_stage = false,
          .channels = std::min<int64_t>(layout.channels, ceil_div(rows, tile_rows)),
          .rows = rows,
          .tile_rows = tile_rows};
}

}  // namespace sglk
