// How each format's codes and scales become numbers: weight = (widen(code) + offset) * scale. Only `widen` is
// paid for each weight. Products apply the rest to a group's sum, in float32.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/tile.h"
#include "kernel_sources/linear/layout.h"

namespace sglk {

using tile::Run;

struct Scaling {
  float scale;
  float offset = 0;
};

// Each has:
//   Code     what stands for a run
//   Scales   of one row of a chunk, as they lie in memory
//   widen(code)
//   scaling(scales, group)
template <class T, WeightFormat kFormat>
struct Format;

// Four bits at the top of the mantissa of 16 are 16 plus their value. A larger number would magnify the
// matrix unit's rounding. Value 2i is in nibble i and 2i + 1 in nibble i + 4, and the word is rotated left by
// kShift.
constexpr int kInt4Base = 16, kSymmetricZero = 8;

template <class T>
struct Int4Codes {
  using Code = u32;
  static constexpr u32 kShift = kIsSame<T, F16> ? 6 : 3;

  static SGLK_DEVICE Run widen(u32 code) {
    constexpr u32 kNibbles = 0x000F000FU << kShift, kBases = kIsSame<T, F16> ? 0x4C004C00 : 0x41804180;
    return bit_cast<Run>(tile::generate<4>(
        [&](int i) { return mask_and_set<kNibbles, kBases>(i ? rotate_right(code, 4 * i) : code); }));
  }

  static SGLK_DEVICE float scale_in(u32 pair, int which) {
    return sglk::widen(T{static_cast<u16>(pair >> 16 * which)});
  }
};

template <class T>
struct Format<T, WeightFormat::kInt4> : Int4Codes<T> {
  using Scales = u32;  // the scale, and above it the offset as bfloat16

  static SGLK_DEVICE Scaling scaling(u32 scales, int /*group*/) {
    return {Int4Codes<T>::scale_in(scales, 0), bit_cast<float>(scales & 0xFFFF0000)};
  }
};

template <class T>
struct Format<T, WeightFormat::kFineInt4> : Int4Codes<T> {
  using Scales = Pack<u32, 3>;  // four scales, and then four bytes of minus the offset

  static SGLK_DEVICE Scaling scaling(const Scales& scales, int group) {
    return {Int4Codes<T>::scale_in(scales[group / 2], group % 2),
            -static_cast<float>(scales[2] >> 8 * group & 0xFF)};
  }
};

template <class T>
struct Format<T, WeightFormat::kFineSymmetric> : Int4Codes<T> {
  using Scales = Pack<u32, 2>;

  static SGLK_DEVICE Scaling scaling(const Scales& scales, int group) {
    return {Int4Codes<T>::scale_in(scales[group / 2], group % 2), -(kInt4Base + kSymmetricZero)};
  }
};

// Value i has its magnitude in `looked_up_nibble(i)`, and its sign in bit `sign_bit(i)`.
template <>
struct Format<BF16, WeightFormat::kMxfp4> {
  using Code = u32;
  using Scales = u32;

  static SGLK_DEVICE constexpr int sign_bit(int i) { return i % 4 * 8 + 7 - i / 4 * 4; }

  template <int kHalf>
  static SGLK_DEVICE Pack<u32, 2> widen_half(u32 code) {
    constexpr u64 kLowBytes = 0xC0'80'40'00'C0'80'00'00,
                  kHighBytes = 0x40'40'40'40'3F'3F'3F'00;  // of 6 down to 0
    const u32 low = look_up_nibbles<kHalf>(kLowBytes, code);
    const u32 high = look_up_nibbles<kHalf>(kHighBytes, code) | (code << 4 * kHalf & 0x80808080);
    return {zip_bytes<0>(low, high), zip_bytes<2>(low, high)};
  }
  static SGLK_DEVICE Run widen(u32 code) {
    return bit_cast<Run>(Pack<Pack<u32, 2>, 2>{widen_half<0>(code), widen_half<1>(code)});
  }

  static SGLK_DEVICE Scaling scaling(u32 exponents, int group) {
    constexpr u32 kLeast = 1U << 22;  // 2^-127 is subnormal
    return {bit_cast<float>(maximum(opaque((exponents >> 8 * group & 0xFF) << 23), kLeast))};
  }
};

// The codes are in kDeviceFp8Format.
template <class T, int kGroups>
struct Fp8Codes {
  using Code = Pack<u32, 2>;
  using Scales = Floats<kGroups>;

  static SGLK_DEVICE Run widen(const Code& code) { return tile::widen_fp8<T>(code); }
  static SGLK_DEVICE Scaling scaling(const Scales& scales, int group) { return {scales[group]}; }
};

template <class T>
struct Format<T, WeightFormat::kFp8> : Fp8Codes<T, 1> {};
template <class T>
struct Format<T, WeightFormat::kFineFp8> : Fp8Codes<T, kChunkSteps> {};

template <class T>
struct Format<T, WeightFormat::kPlain> {
  using Code = Run;
  struct Scales {};

  static SGLK_DEVICE Run widen(const Run& run) { return run; }
  static SGLK_DEVICE Scaling scaling(Scales /*none*/, int /*group*/) { return {1}; }
};

}  // namespace sglk
