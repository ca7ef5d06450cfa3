// moe_align_block_size for more buckets than LDS can count, as LoRA makes. It is a plain counting sort in
// three launches, with one word of global memory for each bucket: first its count, and then its next free
// slot.
#include "kernel_sources/moe/blocks.h"
#include "kernel_sources/moe/buckets.h"

namespace sglk {

// The words start as zeros. All slots get the padding, and `place_global` overwrites those that pairs take.
SGLK_DEVICE void count_global(const AlignGlobalArgs& args) {
  const u32 index = block_index() * kAlignThreads + thread_index();
  const u32 bucket = bucket_of(load_id<i32, false>(args, index, args.pairs.count), args.pairs);
  if (index < args.blocks.padded_slots) store(args.blocks.sorted + index, static_cast<i32>(args.pairs.count));
  if (bucket < args.pairs.buckets)
    atomic_add<Scope::kDevice>(in_global_memory(args.bucket_words + bucket), 1U);
}

// One workgroup. The words are padded to a whole number of its rounds.
SGLK_DEVICE void scan_global(const AlignGlobalArgs& args) {
  SGLK_SHARED ScanStorage lds;
  u32 total = 0;
#pragma unroll 1
  for (u32 first = 0; first < args.pairs.buckets; first += kGlobalScanRound) {
    u32* const words = args.bucket_words + first + thread_index() * kGlobalScanBucketsPerThread;
    auto sizes = load_pack<kGlobalScanBucketsPerThread>(words);
#pragma unroll
    for (u32& size : sizes.items) size = in_whole_blocks(size, args.blocks);
    auto layout = end_to_end(sizes, lds);
#pragma unroll
    for (u32& start : layout.starts.items) start += total;
    store_pack(words, layout.starts);
    total += layout.total;
    block_barrier();
  }
  if (thread_index() == 0) store(args.blocks.total, static_cast<i32>(total));
}

SGLK_DEVICE void place_global(const AlignGlobalArgs& args) {
  const u32 pair = block_index() * kAlignThreads + thread_index();
  const i32 id = load_id<i32, false>(args, pair, args.pairs.count);
  if (const u32 bucket = bucket_of(id, args.pairs); bucket < args.pairs.buckets) {
    const u32 slot = atomic_add<Scope::kDevice>(in_global_memory(args.bucket_words + bucket), 1U);
    place_pair(args.blocks, slot, pair, id);
  }
}

}  // namespace sglk
