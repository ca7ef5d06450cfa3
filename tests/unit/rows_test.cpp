#include "runtime/operator/rows.h"

#include <gtest/gtest.h>

#include <vector>

namespace sglk {
namespace {

TEST(Rows, LaunchesCoverEveryRowOnceAndStayWithinTheLimit) {
  constexpr int kLimit = 12;
  for (int rows = 0; rows < 30; ++rows) {
    for (int lanes = 1; lanes <= kLimit; ++lanes) {
      std::vector<int> visits(rows);
      const auto visit = [&](const RowGrid& grid) {
        EXPECT_TRUE(grid.rows > 0 && grid.rows * lanes <= kLimit);
        for (u32 i = 0; i < grid.rows; ++i) ++visits.at(grid.first_row + i);
      };
      for_each_launch({rows, lanes}, visit, kLimit);
      EXPECT_EQ(visits, std::vector<int>(rows, 1)) << rows << " x " << lanes;
    }
  }
}

TEST(Rows, EveryWidthHasALayoutThatHoldsIt) {
  for (const Target& target : {describe_target("gfx942"), describe_target("gfx1100")}) {
    for (int width = 1; width <= TileLayout::kMaxWidth; ++width) {
      for (const int runs : {1, 2}) {
        const TileLayout layout(width, width % kRunLength == 0, {.narrow = runs, .wide = runs}, target);
        ASSERT_TRUE(is_tile_layout(layout.runs, layout.aligned, layout.wide));
        ASSERT_GE(layout.lanes * layout.runs * kRunLength, width);
        ASSERT_LE(layout.lanes, layout.wide ? kMaxRowLanes : kMaxNarrowLanes);
        ASSERT_TRUE(!layout.wide || width >= interleaved_lanes(true) * kRunLength);
        ASSERT_EQ(layout.shape(1).block_threads % target.wave_size, 0);
      }
    }
  }
}

}  // namespace
}  // namespace sglk
