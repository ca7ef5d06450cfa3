#include <gtest/gtest.h>

#include "runtime/ops/allreduce/plan.h"

namespace sglk {
namespace {

constexpr int64_t kLargestMessage = int64_t{1} << 31;

TEST(AllReducePlan, NoGpuTakesOver128MiB) {
  for (const int compute_units : {1, 38, 304, 4096}) {
    EXPECT_LE(useful_region_bytes(compute_units, kLargestMessage), 128 << 20);
  }
}

void expect_sound_split(const RegionLayout& layout, int64_t bytes, int code_bits) {
  const Split split = split_message(layout, bytes, code_bits);
  ASSERT_GE(split.channels, 1);
  ASSERT_LE(split.channels, layout.channels);
  ASSERT_GE((split.one_stage ? split.channels : split.rows * layout.ranks) * kChunkBytes, bytes);
  if (split.one_stage) return;
  ASSERT_LE(split.tile_rows * chunk_wire_bytes(code_bits), layout.mailbox_bytes);
  ASSERT_LT((split.channels - 1) * split.tile_rows, split.rows);
}

TEST(AllReducePlan, MailboxesFitTheRegionAndTilesFitTheMailboxes) {
  for (const int ranks : {2, 4, 6, 8}) {
    for (const int compute_units : {1, 38, 304}) {
      for (const int64_t extra : {0, 12'345, 16 << 20, 1 << 30}) {
        const int64_t region_bytes = kSmallestRegionBytes + extra;
        const RegionLayout layout = lay_out_region(ranks, compute_units, region_bytes);
        ASSERT_LE(layout.channels, kMaxChannels);
        ASSERT_LE(int64_t{sizeof(Control)} + int64_t{2} * ranks * layout.channels * layout.mailbox_bytes,
                  region_bytes);
        for (int64_t packs = 1; packs < kLargestMessage; packs += packs / 3 + 1) {
          for (const int code_bits : {kUnquantized, 8, 6, 4})
            expect_sound_split(layout, packs * kPackBytes, code_bits);
        }
      }
    }
  }
}

}  // namespace
}  // namespace sglk
