#include "kernel_sources/common/divisor.h"

#include <gtest/gtest.h>

#include <random>

namespace sglk {
namespace {

TEST(Divisor, AgreesWithDivisionAroundEveryKindOfMultiple) {
  constexpr u32 kLimit = 1U << 31;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  for (int trial = 0; trial < 100000; ++trial) {
    const u32 power = 1U << random() % 32;
    const u32 value = trial % 2 == 0 ? 1 + random() % power : std::max(1U, power - trial % 4 / 2);
    const u32 last_multiple = (kLimit - 1) / value * value;
    const Divisor divisor(value);
    for (const u32 dividend :
         {0U, value - 1, last_multiple - 1, last_multiple, kLimit - 1, u32(random() % kLimit)}) {
      if (dividend >= kLimit) continue;
      ASSERT_EQ(dividend / divisor, dividend / value) << dividend << " / " << value;
      ASSERT_EQ(dividend % divisor, dividend % value) << dividend << " % " << value;
    }
  }
}

}  // namespace
}  // namespace sglk
