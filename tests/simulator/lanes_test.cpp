#include <functional>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

constexpr u32 kUnwritten = 7;
constexpr u32 kSatOut = 1;
constexpr u64 kEveryLane = ~u64{0};
constexpr u64 kOddLanes = 0xaaaaaaaaaaaaaaaa;

constexpr u32 from(u32 lane) {
  return 100 + lane;
}

class Lanes : public OnTarget {
 protected:
  void expect(const char* kernel, const std::function<u32(u32)>& result_of_lane, u64 active = kEveryLane) {
    Words results(wave_size(), kSatOut);
    Kernel("lanes.hip", kernel, target()).run(flat(1, wave_size()), {results.data(), nullptr, active});
    Words expected;
    for (u32 n = 0; n < wave_size(); ++n) expected.push_back(active >> n & 1 ? result_of_lane(n) : kSatOut);
    EXPECT_EQ(results, expected) << kernel;
  }
};

TEST_P(Lanes, DppMovesValuesWithinRows) {
  expect("quad_reverse", [](u32 n) { return from(n / 4 * 4 + 3 - n % 4); });
  expect("row_shl_3", [](u32 n) { return n % 16 < 13 ? from(n + 3) : kUnwritten; });
  expect("row_shr_1", [](u32 n) { return n % 16 > 0 ? from(n - 1) : kUnwritten; });
  expect("row_shr_1_or_zero", [](u32 n) { return n % 16 > 0 ? from(n - 1) : 0; });
  expect("row_ror_5", [](u32 n) { return from(n / 16 * 16 + (n + 11) % 16); });
  expect("row_mirror", [](u32 n) { return from(n / 16 * 16 + 15 - n % 16); });
  expect("row_half_mirror", [](u32 n) { return from(n / 8 * 8 + 7 - n % 8); });
  expect("row_share_9", [](u32 n) { return from(n / 16 * 16 + 9); });
}

TEST_P(Lanes, DppLeavesMaskedRowsAndBanksAlone) {
  expect("row_mirror_masked",
         [](u32 n) { return n / 16 % 2 == 1 && n / 4 % 2 == 0 ? from(n ^ 15) : kUnwritten; });
}

TEST_P(Lanes, AnInactiveLaneOffersNoValue) {
  expect("row_shr_1", [](u32) { return kUnwritten; }, kOddLanes);
  expect("row_shr_1_or_zero", [](u32) { return 0; }, kOddLanes);
  expect("swizzle_xor_17", [](u32) { return 0; }, kOddLanes);
  expect("pull_from_triple", [](u32) { return 0; }, kOddLanes);
  expect("read_first", [](u32) { return from(1); }, kOddLanes);
  expect("multiples_of_3_before", [](u32 n) { return (n + 2) / 6; }, kOddLanes);
}

TEST_P(Lanes, SwizzlesAndPermutesCrossRows) {
  const u32 size = wave_size();
  expect("swizzle_xor_17", [](u32 n) { return from(n ^ 17); });
  expect("swizzle_broadcast_5_of_8", [](u32 n) { return from(n / 8 * 8 + 5); });
  expect("swizzle_quad_reverse", [](u32 n) { return from(n ^ 3); });
  expect("pull_from_triple", [=](u32 n) { return from((3 * n + 1) % size); });
  expect("push_to_next", [=](u32 n) { return from((n + size - 1) % size); });
  expect("read_21", [](u32) { return from(21); });
  expect("multiples_of_3_before", [](u32 n) { return (n + 2) / 3; });
}

TEST_P(Lanes, EachFamilyHasExchangesOfItsOwn) {
  if (is_cdna()) {
    expect("wave_shr_1", [](u32 n) { return n > 0 ? from(n - 1) : kUnwritten; });
    expect("wave_rol_1", [](u32 n) { return from((n + 1) % 64); });
    expect("row_bcast_15", [](u32 n) { return n / 16 % 2 == 1 ? from(n / 16 * 16 - 1) : kUnwritten; });
    expect("row_bcast_31", [](u32 n) { return n >= 32 ? from(31) : kUnwritten; });
  } else {
    expect("row_xmask_6", [](u32 n) { return from(n ^ 6); });
    expect("eight_reverse", [](u32 n) { return from(n ^ 7); });
    expect("permlane_reverse", [](u32 n) { return from(n ^ 15); });
    expect("permlane_reverse", [](u32) { return kUnwritten; }, kOddLanes);
    expect("permlane_across", [](u32 n) { return from(n ^ 16); });
    expect("permlane_across", [](u32) { return 0; }, 0xffff);
  }
  if (target() == "gfx950") {
    expect("swap_16_first", [](u32 n) { return n / 16 % 2 == 1 ? from(n - 16) + 100 : from(n); });
    expect("swap_32_second", [](u32 n) { return n < 32 ? from(n + 32) : from(n) + 100; });
  }
}

SGLK_TEST_ON_EACH_FAMILY(Lanes);

}  // namespace
}  // namespace sglk::sim::test
