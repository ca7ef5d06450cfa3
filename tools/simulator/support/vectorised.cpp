#include "tools/simulator/support/vectorised.h"

#include <cstdlib>
#include <string_view>

namespace sglk::sim {

bool use_avx2() {
  static const bool chosen = [] {
    const char* portable = std::getenv("SGLK_SIM_PORTABLE");
    if (portable != nullptr && std::string_view(portable) == "1") return false;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  }();
  return chosen;
}

}  // namespace sglk::sim
