// Every kernel variant that can ever be compiled. The list is complete once the library has loaded, and each
// target has some or all of it.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/target/target.h"

namespace sglk {

// The most dynamic LDS that any launch of a kernel asks for.
using LdsLimit = int (*)(const Target&);

struct Variant {
  size_t id;             // its place in the catalogue
  std::string family;    // "activation"
  std::string name;      // "activate.bf16.silu"
  std::string file;      // "kernel_sources/activation/activation.hip"
  std::string function;  // "sglk::activate<sglk::BF16, sglk::Activation(0), true>"
  std::string args_type;
  size_t args_bytes;
  int threads;  // the most that a workgroup may have, or else
  int waves;
  int resident_blocks;
  LdsLimit dynamic_lds_limit;
  std::function<bool(const Target&)> exists_on;

  int threads_on(const Target& target) const { return waves > 0 ? waves * target.wave_size : threads; }

  // The kernel's name in its code object, and so in profilers: "sglk_activate_bf16_silu".
  std::string symbol() const;
};

const std::deque<Variant>& catalogue();

std::vector<const Variant*> catalogue_of(const Target& target);

const Variant& find_variant(std::string_view name);

// Prewarming and the cache go by name.
void expect_distinct_variant_names();

// Sets the id.
const Variant& add_to_catalogue(Variant variant);

}  // namespace sglk
