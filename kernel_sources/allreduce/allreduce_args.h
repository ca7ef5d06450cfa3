// What the ranks of an all-reduce share. Each owns one region of uncached memory, which all the others map: a
// `Control`, and then mailboxes. Peers only ever write to a region, and its owner only ever reads it.
//
// A workgroup works with one workgroup on each peer, and with no other. Together they are a channel, which
// has flags and mailboxes of its own.
#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

constexpr int kMaxRanks = 8;
constexpr int kMaxChannels = 256;
constexpr int kAllReduceThreads = 256;

// A chunk is one pack for each thread of a workgroup.
constexpr int kChunkBytes = kAllReduceThreads * kPackBytes;

// A quantized chunk has codes of a few bits for its 16-bit values, and then a 16-bit step for each group.
constexpr int kUnquantized = 0;
constexpr int kGroupThreads = 4;

constexpr int chunk_code_bytes(int code_bits) {
  return kChunkBytes * code_bits / 16;
}

constexpr int chunk_wire_bytes(int code_bits) {
  if (code_bits == kUnquantized) return kChunkBytes;
  return chunk_code_bytes(code_bits) + kAllReduceThreads / kGroupThreads * 2;
}

// Why a barrier failed: masks of peers.
struct Fault {
  static constexpr int kDisagreeingShift = kMaxRanks;
  static constexpr u32 kRanks = (1U << kMaxRanks) - 1;

  static constexpr u32 of(u32 absent, u32 disagreeing) { return absent | disagreeing << kDisagreeingShift; }
  static constexpr u32 absent(u32 fault) { return fault & kRanks; }
  static constexpr u32 disagreeing(u32 fault) { return fault >> kDisagreeingShift; }
};

struct alignas(128) ChannelState {
  u32 flags[2][kMaxRanks];  // by the barrier's parity, then by the one rank that writes it
  u32 sequence;             // of the last barrier; kept here so that graphs hold no state
};

// All zeros to begin with.
struct Control {
  u32 next_channel;
  u32 fault;  // sticky
  ChannelState channels[kMaxChannels];
};

struct RankAddresses {
  char* of[kMaxRanks];
};

// What stays the same for a communicator's life.
struct Topology {
  RankAddresses regions;
  Control* own;     // the start of this rank's region
  u32* fault_word;  // in host memory; gets the fault
  u64 timeout_ticks;
  u32 rank;
  u32 ranks;
  u32 mailbox_bytes;  // a channel has two mailboxes for each rank
};

// The message is rows of `ranks` chunks, of which rank r sums the r-th. Channels take turns at tiles of rows.
// The one-stage kernel has no rows: each channel takes one chunk.
struct AllReduceArgs {
  Topology topology;
  const char* input;
  char* out;
  i64 bytes;

  // Where every rank's input is, if peers may read it. An eager call has `inputs`, and a `token` that has its
  // top bit set and is equal on ranks that mean the same buffers. A captured call has a table that is filled
  // in later, and its `token` is its row there. Other calls have neither.
  RankAddresses inputs;
  const RankAddresses* table;
  u64 token;
  u32 table_rows;

  u32 signature;  // equal on ranks that are making the same call
  u32 channels;
  u32 rows;
  u32 tile_rows;
  Divisor peers;
  float largest_f16;  // where a finite float16 sum saturates; infinity if it does not
};

}  // namespace sglk
