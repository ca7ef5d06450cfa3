#include <algorithm>
#include <cstring>
#include <numeric>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

Words counting(size_t count, u32 first = 0) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

std::vector<u8> scrambled_bytes(size_t count) {
  std::vector<u8> bytes(count);
  for (size_t i = 0; i < count; ++i) bytes[i] = i * 2654435761 >> 13;
  return bytes;
}

class Memory : public OnTarget {
 protected:
  Kernel kernel(const std::string& name) const { return {"memory.hip", name, target()}; }

  template <class T>
  void expect_atomics(const std::string& name, const Shape& shape) {
    const T count = shape.grid[0] * shape.block[0];
    std::vector<T> expected{count, count, -count, 0, (1 << 20) - 1, 3 * count, 0, 0};
    for (T value = 1; value <= count; ++value) expected[3] ^= value * value;
    expected.resize(8 + count, 1);
    std::vector<T> cells(expected.size());
    kernel(name).run(shape, {cells.data(), counting(count, 1).data()});
    EXPECT_EQ(cells, expected) << name;
  }
};

TEST_P(Memory, EveryWidthPassesThroughLdsAndBack) {
  for (const size_t width : {1, 2, 4, 8, 12, 16}) {
    const std::vector<u8> input = scrambled_bytes(128 * width);
    std::vector<u8> expected(input.size());
    std::vector<u8> output(input.size());
    for (size_t i = 0; i < 128; ++i) std::memcpy(&expected[i * width], &input[(127 - i) * width], width);
    kernel("reverse_" + std::to_string(width)).run(flat(1, 64), {output.data(), input.data()});
    EXPECT_EQ(output, expected) << width << " bytes";
  }
}

TEST_P(Memory, NarrowLoadsExtendAndFillHalves) {
  const std::vector<u8> bytes = scrambled_bytes(512);
  const auto half = [&](size_t i) { return u32(bytes[2 * i] | bytes[2 * i + 1] << 8); };
  const size_t uniform =
      std::find_if(bytes.begin(), bytes.end(), [](u8 byte) { return byte > 127; }) - bytes.begin();
  Words output(64);
  kernel("narrow_loads").run(flat(1, 64), {output.data(), bytes.data(), uniform});
  for (size_t i = 0; i < 64; ++i) {
    EXPECT_EQ(output[i],
              (half(i) | half(i + 70) << 16) + i8(bytes[i]) + i16(half(i + 3)) + i8(bytes[uniform]));
  }
}

TEST_P(Memory, EveryWorkItemOfAThreeDimensionalGridRunsOnce) {
  Words output(size_t{3} * 4 * 2 * 5 * 7 * 3);
  kernel("identify").run({{3, 4, 2}, {5, 7, 3}}, {output.data()});
  EXPECT_EQ(output, counting(output.size(), 1));
}

TEST_P(Memory, AtomicsLoseNoUpdate) {
  expect_atomics<i32>("lds_atomics_32", flat(1, 201));
  expect_atomics<i64>("lds_atomics_64", flat(1, 201));
  expect_atomics<i32>("global_atomics_32", flat(3, 101));
  expect_atomics<i64>("global_atomics_64", flat(3, 101));
  f32 sum = 0;
  kernel("float_atomics").run(flat(5, 100), {&sum});
  EXPECT_EQ(sum, 5 * 4950);
}

TEST_P(Memory, LocalArraysCanBeIndexed) {
  Words expected;
  for (u32 lane = 0; lane < 100; ++lane)
    expected.push_back(5 * 8 + lane + (lane % 32 == 9 ? 1000 : lane % 32 * 5 + lane));
  for (const char* name : {"array_in_registers", "array_in_private_memory"}) {
    Words output(100);
    kernel(name).run(flat(1, 100), {output.data(), counting(100).data(), 9});
    EXPECT_EQ(output, expected) << name;
  }
}

TEST_P(Memory, ACalledFunctionReachesConstantsAndEveryAddressSpace) {
  constexpr std::array kPrimes{2U, 3U, 5U, 7U, 11U, 13U, 17U, 19U};
  Words output(64);
  kernel("calls").run(flat(1, 64), {output.data()});
  for (u32 lane = 0; lane < 64; ++lane) EXPECT_EQ(output[lane], 1100 + 3 * kPrimes[lane % 8]);
}

TEST_P(Memory, BeyondABufferLoadsGiveZeroAndStoresAreDropped) {
  Words output(8, 9);
  kernel("buffer_copy").run(flat(1, 8), {output.data(), counting(8, 1).data(), 12});
  EXPECT_EQ(output, (Words{1, 2, 3, 0, 0, 0, 9, 9}));
}

SGLK_TEST_ON_EACH_FAMILY(Memory);

}  // namespace
}  // namespace sglk::sim::test
