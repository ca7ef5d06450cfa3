#include <cmath>
#include <limits>
#include <random>

#include "tests/simulator/device/expressions.h"
#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

using Arithmetic = OnTarget;

constexpr u32 kInputs = 3000;  // not a multiple of 64, so that the last wave is partly idle

template <class T>
constexpr bool kIsFloat = std::is_floating_point_v<T> || std::is_same_v<T, f16>;

// A mixture of edge cases, ordinary numbers and arbitrary bits. NaNs are quiet: C leaves signalling ones
// open.
template <class T>
u64 draw(std::mt19937_64& random) {
  if constexpr (requires(T pair) { pair[0]; }) {
    using Element = std::remove_reference_t<decltype(T{}[0])>;
    return draw<Element>(random) | draw<Element>(random) << 8 * sizeof(Element);
  } else if constexpr (kIsFloat<T>) {
    constexpr f64 kInfinity = std::numeric_limits<f64>::infinity();
    constexpr std::array kEdges{0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 3.0, 65504.0, kInfinity, -kInfinity};
    const T arbitrary = from_slot<T>(random());
    const u64 kind = random() % 8;
    if (kind == 0) return raw_bits(T(kEdges[random() % kEdges.size()]));
    if (kind == 1) return raw_bits(arbitrary) >> (12 + random() % 4);  // tiny, or denormal
    if (kind < 5) return raw_bits(T(std::uniform_real_distribution(-8.0, 8.0)(random)));
    return raw_bits(std::isnan(f64(arbitrary)) || random() % 50 == 0 ? T(std::nan("")) : arbitrary);
  } else {
    const u64 kind = random() % 4;
    const u64 near_power_of_two = (u64{1} << random() % (8 * sizeof(T))) - random() % 2;
    return raw_bits(T(kind == 0 ? random() % 5 - 2 : kind == 1 ? near_power_of_two : random()));
  }
}

struct Reference {
  std::vector<u64> inputs;
  std::vector<u64> results;
  std::vector<const char*> expressions;

  void operator()(const char* expression, u64 bits) {
    if (inputs.size() == 3) expressions.push_back(expression);
    results.push_back(bits);
  }
};

template <class T>
Reference on_host(void (*cases)(T, T, T, Reference&)) {
  std::mt19937_64 random(sizeof(T));  // NOLINT(bugprone-random-generator-seed): failures must repeat
  Reference reference;
  for (u32 i = 0; i < kInputs; ++i) {
    const std::array slots{draw<T>(random), draw<T>(random), draw<T>(random)};
    reference.inputs.insert(reference.inputs.end(), slots.begin(), slots.end());
    cases(from_slot<T>(slots[0]), from_slot<T>(slots[1]), from_slot<T>(slots[2]), reference);
  }
  return reference;
}

void compare(const Kernel& kernel, const Shape& shape, const Reference& reference) {
  const size_t cases = reference.expressions.size();
  ASSERT_LE(cases, kResultsPerInput);
  std::vector<u64> results(size_t{kInputs} * kResultsPerInput);
  kernel.run(shape, {results.data(), reference.inputs.data(), kInputs});
  for (size_t which = 0; which < cases; ++which) {
    for (size_t i = 0; i < kInputs; ++i) {
      const u64 got = results[i * kResultsPerInput + which];
      const u64 expected = reference.results[i * cases + which];
      if (got == expected) continue;
      const u64* slots = &reference.inputs[3 * i];
      ADD_FAILURE() << (testing::Message()
                        << reference.expressions[which] << std::hex << " with a = " << slots[0] << ", b = "
                        << slots[1] << ", c = " << slots[2] << " gave " << got << ", not " << expected);
      break;
    }
  }
}

void compare_both_forms(const std::string& name, const std::string& target, const Reference& reference) {
  compare(Kernel("expressions.hip", name + "_per_lane", target), flat(kInputs / 128 + 1, 128), reference);
  SCOPED_TRACE("with uniform values");
  compare(Kernel("expressions.hip", name + "_per_wave", target), flat(kInputs, 1), reference);
}

#define GROUP(name, T, cases)                             \
  TEST_P(Arithmetic, name##_matches_the_host) {           \
    static const Reference reference = on_host<T>(cases); \
    compare_both_forms(#name, target(), reference);       \
  }

SGLK_EXPRESSION_GROUPS(GROUP)

SGLK_TEST_ON_EACH_FAMILY(Arithmetic);

}  // namespace
}  // namespace sglk::sim::test
