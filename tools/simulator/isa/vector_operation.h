// Turns a lambda over one lane into a loop over a wave.
#pragma once

#include <utility>

#include "tools/simulator/isa/signature.h"
#include "tools/simulator/isa/vector_unit.h"
#include "tools/simulator/support/vectorised.h"

namespace sglk::sim {

template <class Lambda, class Call = decltype(&Lambda::operator())>
struct LaneLoop;

template <class Lambda, class Result, class... Sources>
struct LaneLoop<Lambda, Result (Lambda::*)(Sources...) const> {
  static constexpr const Signature& kSignature = kSignatureOf<Result, Sources...>;

  static void run(const LaneRows& rows) { run_lanes(rows, std::index_sequence_for<Sources...>{}); }

 private:
  // The rows are a copy, so that the compiler sees that no store changes them.
  template <size_t... kPosition>
  static void run_lanes(const LaneRows rows, std::index_sequence<kPosition...>) {
    const size_t lanes = size_t{rows.lanes} / 32 * 32;
    SGLK_SIM_INDEPENDENT_LANES
    for (size_t lane = 0; lane < lanes; ++lane) {
      store(rows, lane, Lambda{}(load<Sources>(rows, kPosition, lane)...));
    }
  }

  template <class T>
  static T load(const LaneRows& rows, size_t position, size_t lane) {
    const auto& source = rows.sources[position];
    if constexpr (std::is_same_v<T, Immediate>) {
      return {rows.immediate};
    } else if constexpr (std::is_same_v<T, Lane>) {
      return {static_cast<u32>(lane)};
    } else if constexpr (std::is_same_v<T, f16>) {
      return {f32_from(source[0][lane])};
    } else if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(join(source[0][lane], source[1][lane]));
    } else if constexpr (std::is_same_v<T, f32>) {
      return f32_from(source[0][lane]);
    } else {
      return T(source[0][lane]);
    }
  }

  template <class T>
  static void store(const LaneRows& rows, size_t lane, T value) {
    if constexpr (std::is_same_v<T, bool>) {
      rows.flags[lane] = value ? ~0U : 0;
    } else if constexpr (std::is_class_v<T>) {
      store(rows, lane, value.value);
      if constexpr (ResultTraits<T>::kSetsFlag) store(rows, lane, value.flag);
    } else if constexpr (sizeof(T) == 8) {
      rows.result[0][lane] = std::bit_cast<u64>(value);
      rows.result[1][lane] = std::bit_cast<u64>(value) >> 32;
    } else if constexpr (std::is_same_v<T, f32>) {
      rows.result[0][lane] = bits_of(value);
    } else {
      rows.result[0][lane] = value;
    }
  }
};

struct VectorOperation {
  template <class Lambda>
  VectorOperation(Lambda)
      : compute(vectorised<LaneLoop<Lambda>::run>()), signature(LaneLoop<Lambda>::kSignature) {}

  // The same operation with each 32-bit operand taken as 16 bits.
  VectorOperation narrowed() const;

  LaneFunction compute;
  Signature signature;
  LaneFunction saturating = nullptr;  // what an integer operation does under the clamp modifier
  u32 immediate = 0;
};

}  // namespace sglk::sim
