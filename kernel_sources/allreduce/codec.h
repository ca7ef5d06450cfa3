// How a thread's pack travels through a mailbox. A `Wire` is the pack in transit, and `chunk` is where its
// chunk starts in the mailbox.
#pragma once

#include "kernel_sources/allreduce/message.h"

namespace sglk {

template <class T>
struct ExactCodec {
  using Wire = Pack<T>;
  static constexpr int kChunkWireBytes = chunk_wire_bytes(kUnquantized);

  static SGLK_DEVICE Wire encode_input(const Pack<T>& input) { return input; }
  static SGLK_DEVICE Wire encode_sums(const Sums<T>& sums, const Message<T>& message) {
    return message.rounded(sums);
  }
  static SGLK_DEVICE Pack<T> decode_output(const Wire& wire, const Message<T>& /*message*/) { return wire; }

  static SGLK_DEVICE void send(char* chunk, const Wire& wire) {
    store(reinterpret_cast<Wire*>(chunk) + thread_index(), wire);
  }
  static SGLK_DEVICE Wire receive(const char* chunk) {
    return load(reinterpret_cast<const Wire*>(chunk) + thread_index());
  }
};

// A value is (code - kZeroCode) * step. A group of 32 neighbours shares a step, whose sign gives the group's
// extreme the code 0: that side of zero has one code more than the other. Steps are bfloat16 and arithmetic
// is float32 for either dtype, so precision is the same at every scale.
template <class T, int kBits>
class QuantizedCodec {
 public:
  static constexpr int kChunkWireBytes = chunk_wire_bytes(kBits);

  // A thread has 8, 6 or 4 bytes of codes. Six travel as four and two.
  using LowCodes = Pack<u32, kBits / 4>;

  struct Wire {
    LowCodes low;
    u32 high;
    u32 step;  // a bfloat16
  };

  static SGLK_DEVICE Wire encode_input(const Pack<T>& input) { return encode(widen(input)); }
  static SGLK_DEVICE Wire encode_sums(const Sums<T>& sums, const Message<T>& /*message*/) {
    return encode(sums);
  }
  static SGLK_DEVICE Pack<T> decode_output(const Wire& wire, const Message<T>& message) {
    return message.rounded(decode(wire));
  }

  // Exact: both factors have at most eight bits.
  static SGLK_DEVICE Sums<T> decode(const Wire& wire) {
    const float step = bit_cast<float>(wire.step << 16);
    const u64 codes = wire.low[0] | u64{kHasHighCodes ? wire.high : wire.low[LowCodes::kSize - 1]} << 32;
    Sums<T> values;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      const u32 code = static_cast<u32>(codes >> (kBits * i)) & kLastCode;
      values[i] = fma(static_cast<float>(code), step, -step * kZeroCode);
    }
    return values;
  }

  static SGLK_DEVICE void send(char* chunk, const Wire& wire) {
    store(low_codes(chunk), wire.low);
    if constexpr (kHasHighCodes) store(high_codes(chunk), static_cast<u16>(wire.high));
    if (thread_index() % kGroupThreads == 0) store(step(chunk), static_cast<u16>(wire.step));
  }

  static SGLK_DEVICE Wire receive(const char* chunk) {
    return {load(low_codes(chunk)), kHasHighCodes ? load(high_codes(chunk)) : 0U, load(step(chunk))};
  }

 private:
  static constexpr int kValues = Pack<T>::kSize;
  static constexpr u32 kZeroCode = 1U << (kBits - 1), kLastCode = (1U << kBits) - 1;
  static constexpr bool kHasHighCodes = kBits % 4 != 0;

  template <class Item>
  static SGLK_DEVICE Item* plane(const char* start) {
    return reinterpret_cast<Item*>(const_cast<char*>(start));
  }
  static SGLK_DEVICE LowCodes* low_codes(const char* chunk) {
    return plane<LowCodes>(chunk) + thread_index();
  }
  static SGLK_DEVICE u16* high_codes(const char* chunk) {
    return plane<u16>(chunk + kAllReduceThreads * sizeof(LowCodes)) + thread_index();
  }
  static SGLK_DEVICE u16* step(const char* chunk) {
    return plane<u16>(chunk + chunk_code_bytes(kBits)) + thread_index() / kGroupThreads;
  }

  // Infinite if the group holds an infinity or a NaN, so that the whole group decodes to NaN.
  static SGLK_DEVICE float step_for(const Sums<T>& values) {
    // With the sign moved to the lowest bit, floats sort by magnitude as integers, and NaN comes last.
    u32 extreme = 0;
#pragma unroll
    for (const float value : values.items) {
      extreme = maximum(extreme, bit_cast<u32>(value) << 1 | bit_cast<u32>(value) >> 31);
    }
    extreme = wave_reduce<kGroupThreads>(extreme, Maximum{});

    constexpr u32 kSmallest = u32{kBits} << 23;  // keeps the step normal, and so its reciprocal finite
    constexpr u32 kInfinity = 0x7F800000, kBelowBf16 = 0xFFFF;
    const u32 reach = (minimum(maximum(extreme >> 1, kSmallest), kInfinity) + kBelowBf16) & ~kBelowBf16;
    return bit_cast<float>(reach | extreme << 31) * (-1.0F / kZeroCode);
  }

  static SGLK_DEVICE Wire encode(const Sums<T>& values) {
    // Floats from 2^23 up are whole numbers, so adding it rounds, and leaves the code in the low bits.
    constexpr float kRounder = 1 << 23;
    const float step = step_for(values), per_step = fast_reciprocal(step);
    u64 codes = 0;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      const float shifted = fma(values[i], per_step, kRounder + 2 * kZeroCode);
      const u32 code = bit_cast<u32>(shifted) - bit_cast<u32>(kRounder + kZeroCode);
      codes |= u64{minimum(code, kLastCode)} << (kBits * i);
    }
    Wire wire{{static_cast<u32>(codes)}, static_cast<u32>(codes >> 32), bit_cast<u32>(step) >> 16};
    if constexpr (LowCodes::kSize == 2) wire.low[1] = wire.high;
    return wire;
  }
};

}  // namespace sglk
