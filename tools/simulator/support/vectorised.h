// Lane loops are compiled twice: for any x86-64, and for processors with AVX2 and FMA.
#pragma once

#ifdef __clang__
#define SGLK_SIM_INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define SGLK_SIM_INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

namespace sglk::sim {

// False also when SGLK_SIM_PORTABLE=1, so that tests reach both copies on one machine.
bool use_avx2();

template <auto kFunction>
struct Copies;

template <class... Args, void (*kFunction)(Args...)>
struct Copies<kFunction> {
  [[gnu::flatten]] static void portable(Args... args) { kFunction(args...); }
  [[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2")]] static void avx2(Args... args) { kFunction(args...); }
};

template <auto kFunction>
auto vectorised() {
  return use_avx2() ? Copies<kFunction>::avx2 : Copies<kFunction>::portable;
}

}  // namespace sglk::sim
