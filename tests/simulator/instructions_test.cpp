#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

constexpr u32 kSign = 0x80000000;

f32 number(u32 word) {
  return std::bit_cast<f32>(word);
}

u32 word_of(f32 value) {
  return std::bit_cast<u32>(value);
}

f32 half(u32 bits) {
  return std::bit_cast<f16>(static_cast<u16>(bits));
}

// Every bfloat16, and after each a float with something in its lower half: a tie, or arbitrary bits.
const Words& inputs() {
  static const Words words = [] {
    Words made;
    for (u32 upper = 0; upper < 0x10000; ++upper) {
      made.push_back(upper << 16);
      made.push_back(upper << 16 | (upper % 3 == 0 ? 0x8000 : upper * 40503 & 0xffff));
    }
    return made;
  }();
  return words;
}

// An 8-bit float format, as the list of its values.
struct EightBit {
  EightBit(int mantissa_bits, int bias, u32 largest) : largest(largest) {
    for (u32 code = 0; code <= largest + 1; ++code) {
      const int exponent = code >> mantissa_bits;
      const int significand = code % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
      values.push_back(std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits));
    }
  }

  // One past the largest code if the magnitude overflows.
  u32 nearest(f64 magnitude) const {
    const u32 above = std::lower_bound(values.begin() + 1, values.end() - 1, magnitude) - values.begin();
    const f64 middle = (values[above - 1] + values[above]) / 2;
    return magnitude > middle || (magnitude == middle && above % 2 == 0) ? above : above - 1;
  }

  u32 largest;
  std::vector<f64> values;
};

class Instructions : public OnTarget {
 protected:
  using Accepts = std::function<bool(u32 input, u32 result)>;

  void expect_that(const std::string& kernel, const Accepts& accepts) {
    Words results(inputs().size());
    Kernel("instructions.hip", kernel, target())
        .run(flat(results.size() / 256, 256), {results.data(), inputs().data()});
    for (size_t i = 0; i < results.size(); ++i) {
      if (!accepts(inputs()[i], results[i])) {
        FAIL() << (testing::Message()
                   << kernel << std::hex << " maps " << inputs()[i] << " to " << results[i]);
      }
    }
  }

  void expect(const char* kernel, const std::function<u32(u32)>& function) {
    expect_that(kernel, [&](u32 input, u32 result) { return result == function(input); });
  }

  // Where input and result are both normal numbers.
  void expect_close(const char* kernel, f64 (*function)(f64), f64 absolute_error = 0) {
    expect_that(kernel, [&](u32 input, u32 result) {
      const f64 exact = function(number(input));
      if (!std::isnormal(number(input)) || !std::isnormal(f32(exact))) return true;
      return std::abs(number(result) - exact) <= std::abs(exact) * 0x1p-22 + absolute_error;
    });
  }

  // Beyond `largest` comes infinity or NaN in OCP formats. FNUZ has one NaN, 0x80, and no negative zero.
  void expect_eight_bit(const std::string& name, const EightBit& format, bool is_fnuz) {
    expect_that("to_" + name, [&](u32 input, u32 result) {
      if ((result & 0xffffff) != 0x1234) return false;
      if (std::isnan(number(input))) return is_fnuz ? result >> 24 == 0x80 : (result >> 24 & 0x7f) > 0x7c;
      const u32 code = format.nearest(std::abs(number(input)));
      return result >> 24 == (is_fnuz && code == 0 ? 0 : code | (input & kSign) >> 24);
    });
    expect_that("from_" + name, [&](u32 input, u32 result) {
      const u32 code = input >> 24 & 0x7f;
      if (!is_fnuz && name == "bf8" && code == 0x7c) return result == (0x7f800000 | (input & kSign));
      if (code > format.largest || (is_fnuz && input >> 24 == 0x80)) return std::isnan(number(result));
      return result == (word_of(format.values[code]) | (input & kSign));
    });
  }
};

TEST_P(Instructions, EightBitFloatsAreFnuzOnGfx942AndOcpElsewhere) {
  if (target() == "gfx942") {
    expect_eight_bit("fp8", {3, 8, 0x7f}, true);
    expect_eight_bit("bf8", {2, 16, 0x7f}, true);
  } else if (target() == "gfx950" || target() == "gfx1201") {
    expect_eight_bit("fp8", {3, 7, 0x7e}, false);
    expect_eight_bit("bf8", {2, 15, 0x7b}, false);
  } else {
    EXPECT_THROW(Kernel("instructions.hip", "to_fp8", target()), std::runtime_error);
  }
}

TEST_P(Instructions, NarrowingRoundsAsNamed) {
  expect_that("to_bf16", [](u32 input, u32 result) {
    if (std::isnan(number(input))) return std::isnan(number(result << 16));
    const u32 dropped = input & 0xffff;
    return result == (input >> 16) + (dropped > 0x8000 || (dropped == 0x8000 && input & 0x10000));
  });
  expect_that("to_f16_toward_zero", [](u32 input, u32 result) {
    const f32 magnitude = std::abs(number(input));
    if (!std::isfinite(magnitude)) return !std::isfinite(half(result));
    return result >> 15 == input >> 31 && std::abs(half(result)) <= magnitude &&
           magnitude < std::abs(half(result + 1));
  });
}

TEST_P(Instructions, ConversionsToIntegersSaturate) {
  const auto bounded = [](u32 input, f64 low, f64 high) {
    return static_cast<u32>(std::isnan(number(input)) ? 0 : i64(std::clamp<f64>(number(input), low, high)));
  };
  expect("to_i32", [&](u32 input) { return bounded(input, -0x1p31, 0x1p31 - 1); });
  expect("to_u32", [&](u32 input) { return bounded(input, 0, 0x1p32 - 1); });
}

TEST_P(Instructions, TranscendentalsAreWithinTheirBounds) {
  expect_close("exp2", [](f64 x) { return std::exp2(x); });
  expect_close("expf", [](f64 x) { return std::exp(x); });
  expect_close("log2", [](f64 x) { return std::log2(x); });
  expect_close("rcp", [](f64 x) { return 1 / x; });
  expect_close("rsq", [](f64 x) { return 1 / std::sqrt(x); });
  expect_close("sin_of_turns", [](f64 x) { return std::sin(2 * std::numbers::pi * std::fmod(x, 1)); }, 1e-9);
}

TEST_P(Instructions, TranscendentalsHaveNoDenormals) {
  const auto is_denormal = [](u32 word) { return std::fpclassify(number(word)) == FP_SUBNORMAL; };
  expect_that("exp2", [&](u32, u32 result) { return !is_denormal(result); });
  expect_that("rcp", [&](u32 input, u32 result) {
    return is_denormal(input) ? std::isinf(number(result)) : !is_denormal(result);
  });
}

TEST_P(Instructions, ModifiersApplyInOrder) {
  expect("doubled_and_clamped", [](u32 input) {
    return word_of(std::fmin(std::fmax((1 - std::abs(number(input))) * 2, 0.0F), 1.0F));
  });
  if (is_cdna() || target() == "gfx1030") {
    expect("sdwa", [](u32 input) { return (i8(input >> 8) ^ input >> 16) << 16 | 0x3344; });
  } else {
    expect("dual_issue", [](u32 input) { return 3 ^ input << 1; });
  }
}

TEST_P(Instructions, MediansDotProductsAndBytePermutations) {
  expect("med3", [](u32 input) {
    return word_of(std::isnan(number(input)) ? -2 : std::clamp(number(input), -2.0F, 3.0F));
  });
  expect_that("dot2", [](u32 input, u32 result) {
    const f32 sum = 3.0 * half(input) - 5.0 * half(input >> 16) + 0.25;
    return std::isnan(sum) ? std::isnan(number(result)) : number(result) == sum;
  });
  expect("dot4", [](u32 x) { return 9 + 4 * u8(x) + 3 * u8(x >> 8) + 2 * u8(x >> 16) + (x >> 24); });
  expect("permute_signs",
         [](u32 x) { return 0xff000000 | (x & kSign ? 0xff00 : 0) | (x & 0x8000 ? 0 : 0xff); });
  expect("reverse", [](u32 input) {
    u32 reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (input >> bit & 1);
    return reversed;
  });
}

SGLK_TEST_ON_EACH_FAMILY(Instructions);

}  // namespace
}  // namespace sglk::sim::test
