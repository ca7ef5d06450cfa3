// The seeded source of schedules and garbage. It is the same on every standard library.
#pragma once

#include <span>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

class Random {
 public:
  explicit Random(u64 seed) : state_(seed) {}

  // SplitMix64.
  u64 next() {
    u64 mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  u64 below(u64 bound) { return next() % bound; }

  // Garbage has only to be useless, so a random arithmetic sequence does, at the speed of memset.
  void fill(std::span<u32> words) {
    u32 word = next();
    const u32 step = next() | 0x01010101;
    for (u32& slot : words) slot = word += step;
  }

 private:
  u64 state_;
};

}  // namespace sglk::sim
