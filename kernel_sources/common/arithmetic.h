#pragma once

#include "kernel_sources/platform/platform.h"

namespace sglk {

constexpr float kLog2E = 1.44269504F;

SGLK_DEVICE float not_a_number() {
  return bit_cast<float>(0x7FC00000U);
}

template <class T>
SGLK_DEVICE T maximum(T a, T b) {
  return a < b ? b : a;
}

template <class T>
SGLK_DEVICE T minimum(T a, T b) {
  return b < a ? b : a;
}

// What reductions combine with.
struct Sum {
  template <class T>
  SGLK_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Maximum {
  template <class T>
  SGLK_DEVICE T operator()(T a, T b) const {
    return maximum(a, b);
  }
};

struct Minimum {
  template <class T>
  SGLK_DEVICE T operator()(T a, T b) const {
    return minimum(a, b);
  }
};

}  // namespace sglk
