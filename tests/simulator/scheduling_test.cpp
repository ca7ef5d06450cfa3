#include <xmmintrin.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include "tests/simulator/device/expressions.h"
#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

constexpr int kComputeUnits = 63;
constexpr int kWallClockRate = 10017;

int attribute(int which) {
  int value = 0;
  check(hipDeviceGetAttribute(&value, which, 0));
  return value;
}

using Waiting = OnTarget;

TEST_P(Waiting, WorkgroupsOfOneLaunchCanWaitForEachOther) {
  const u32 count = 3 * attribute(kComputeUnits);
  for (const char* name : {"meet_sleeping", "meet_polling"}) {
    Words words(1 + 2 * count);
    Kernel("launches.hip", name, target()).run(flat(count, 256), {words.data(), nullptr, count});
    for (u32 i = 0; i < count; ++i) ASSERT_EQ(words[1 + count + i], (i + 1) % count + 1) << name;
  }
}

TEST_P(Waiting, TheWallClockFollowsRealTimeAndWaitingIsCheap) {
  const Kernel kernel("launches.hip", "wait_ticks", target());
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t processor_start = std::clock();
  kernel.run(flat(1, 1), {.count = u64{50} * attribute(kWallClockRate)});
  const auto elapsed = std::chrono::steady_clock::now() - start;
  EXPECT_GE(elapsed, std::chrono::milliseconds(50));
  EXPECT_LT(elapsed, std::chrono::seconds(4));
  EXPECT_LT(std::clock() - processor_start, CLOCKS_PER_SEC / 40);
}

SGLK_TEST_ON_EACH_FAMILY(Waiting);

using Scheduling = OnGfx942;

TEST_F(Scheduling, TheSeedChoosesTheOrderOfWorkgroups) {
  const auto order = [](u64 seed) {
    Words tickets(1 + 100);
    sglkSimSetSeed(seed);
    Kernel("launches.hip", "take_tickets", "gfx942").run(flat(100, 64), {tickets.data()});
    return tickets;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(2));
  EXPECT_TRUE(std::ranges::is_permutation(order(1), order(2)));
}

TEST_F(Scheduling, LaunchesOfTwoThreadsRunAtOnce) {
  const Kernel kernel("launches.hip", "keep_step", "gfx942");
  u32 mine = 0;
  u32 theirs = 0;
  std::thread peer([&] { EXPECT_EQ(kernel.launch(flat(1, 1), {&theirs, &mine, 200}), 0); });
  EXPECT_EQ(kernel.launch(flat(1, 1), {&mine, &theirs, 200}), 0);
  peer.join();
  EXPECT_EQ(mine, 200U);
  EXPECT_EQ(theirs, 200U);
}

TEST_F(Scheduling, AHostThatFlushesDenormalsDoesNotAffectKernels) {
  constexpr unsigned kFlushDenormals = 0x8040;
  const Kernel kernel("expressions.hip", "float32x2_per_lane", "gfx942");
  const std::array<u64, 3> denormals{u64{1} << 32, u64{2} << 32, 0};
  std::array<u64, kResultsPerInput> results{};
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kFlushDenormals);
  kernel.run(flat(1, 1), {results.data(), denormals.data(), 1});
  EXPECT_EQ(_mm_getcsr() & kFlushDenormals, kFlushDenormals);
  _mm_setcsr(mode);
  EXPECT_EQ(results[0], 3U);  // a + b
}

}  // namespace
}  // namespace sglk::sim::test
