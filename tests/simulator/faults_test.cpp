#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <set>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

class PlantedFault : public OnTarget {
 protected:
  Kernel kernel(const std::string& name) const { return {"faults.hip", name, target()}; }

  Words results(const std::string& name, u64 seed) const {
    Words words(256);
    sglkSimSetSeed(seed);
    kernel(name).run(flat(1, 256, 1024), {words.data()});
    return words;
  }
};

TEST_P(PlantedFault, AMissingBarrierGivesWrongResults) {
  Words reversed(256);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  int caught = 0;
  for (u64 seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(results("reverse_with_barrier", seed), reversed);
    caught += results("reverse_without_barrier", seed) != reversed;
  }
  EXPECT_GE(caught, 18);
}

TEST_P(PlantedFault, ARaceOnLdsIsAnErrorUnderEverySeed) {
  Words words(256);
  setenv("SGLK_SIM_RACES", "1", 1);
  for (const std::string name : {"reverse", "overwrite", "count"}) {
    const Kernel right = kernel(name + "_with_barrier");
    const Kernel wrong = kernel(name + "_without_barrier");
    for (u64 seed = 0; seed < 20; ++seed) {
      sglkSimSetSeed(seed);
      EXPECT_EQ(right.launch(flat(2, 256), {words.data()}), 0) << name;
      EXPECT_TRUE(
          fails(wrong.launch(flat(2, 256), {words.data()}), kLaunchFailure, {"`ds_", "a race on LDS"}));
    }
  }
  unsetenv("SGLK_SIM_RACES");
}

TEST_P(PlantedFault, Assuming64LanesGivesWrongResultsOnWave32) {
  constexpr u32 kSum = 255 * 256 / 2;
  EXPECT_EQ(results("sum_by_wave_size", 0)[0], kSum);
  EXPECT_EQ(results("sum_by_64_lanes", 0)[0] == kSum, is_cdna());
}

TEST_P(PlantedFault, AnLdsOverrunOfOneWordIsAnError) {
  Words words(64);
  const Kernel store = kernel("store_to_lds");
  EXPECT_EQ(store.launch(flat(1, 64, 256), {words.data(), nullptr, 0}), 0);
  EXPECT_TRUE(fails(store.launch(flat(1, 64, 256), {words.data(), nullptr, 1}), kIllegalAddress,
                    {"kernel store_to_lds", "`ds_", "LDS access out of range", "offset 256"}));
  EXPECT_TRUE(fails(store.launch(flat(1, 64, 256), {words.data(), nullptr, ~u64{0}}), kIllegalAddress));
}

TEST_P(PlantedFault, UnwrittenStateIsGarbageThatTheSeedChooses) {
  for (const char* name : {"read_unwritten_lds", "read_unwritten_register"}) {
    const Words words = results(name, 1);
    EXPECT_GT(std::set(words.begin(), words.end()).size(), 250U) << name;
    EXPECT_EQ(results(name, 1), words) << name;
    EXPECT_NE(results(name, 2), words) << name;
  }
}

TEST_P(PlantedFault, ATrapIsAnError) {
  EXPECT_TRUE(fails(kernel("trap").launch(flat(1, 1), {}), kLaunchFailure, {"kernel trap", "trapped"}));
}

SGLK_TEST_ON_EACH_FAMILY(PlantedFault);

using Fault = OnGfx942;

TEST_F(Fault, AWildAccessIsAnErrorAndTheNextLaunchWorks) {
  const Kernel kernel("launches.hip", "add_count", "gfx942");
  u32 word = 1;
  for (const u64 address : {u64{0}, u64{0x1000}, u64{0xdead} << 48}) {
    EXPECT_TRUE(fails(kernel.launch(flat(1, 1), {&word, reinterpret_cast<void*>(address)}), kIllegalAddress,
                      {"kernel add_count", "load", "illegal memory access"}));
  }
  kernel.run(flat(1, 1), {&word, &word, 2});
  EXPECT_EQ(word, 3U);
}

TEST_F(Fault, RunningOffTheLastPageOfAnAllocationIsAnError) {
  const Kernel kernel("launches.hip", "add_count", "gfx942");
  void* page = nullptr;
  check(hipMalloc(&page, 4096));
  EXPECT_EQ(kernel.launch(flat(1024, 1), {page, page}), 0);
  EXPECT_TRUE(fails(kernel.launch(flat(1025, 1), {page, page}), kIllegalAddress, {"workgroup (1024, 0, 0)"}));
  check(hipFree(page));
}

TEST_F(Fault, TheCallersSignalHandlerIsNeitherCalledNorReplaced) {
  const Kernel kernel("launches.hip", "add_count", "gfx942");
  const sighandler_t ours = [](int) { std::abort(); };
  const sighandler_t before = std::signal(SIGSEGV, ours);
  EXPECT_TRUE(fails(kernel.launch(flat(1, 1), {}), kIllegalAddress));
  EXPECT_EQ(std::signal(SIGSEGV, before), ours);
}

TEST_F(Fault, EverythingUnknownIsReportedTogetherAtLoad) {
  void* module = nullptr;
  EXPECT_TRUE(fails(hipModuleLoadData(&module, code_object("unsupported.hip", "gfx942").data()),
                    kInvalidImage,
                    {"kernel exotic", "v_cubeid_f32: unknown opcode", "v_lerp_u8: unknown opcode",
                     "v_mad_u32_u24: unknown modifier clamp"}));
}

}  // namespace
}  // namespace sglk::sim::test
