// The constants that price a GPU. They choose among layouts that are all correct, and none is compiled in.
// `sglk bench` times each at half and twice its value.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/target/target.h"

namespace sglk {

// Define one at namespace scope, beside the code that reads it, and say where its value comes from. "H100"
// marks a value timed on that card, which AMD targets share until someone times them. "Counted" marks one
// that follows from the simulator's counts of AMD code.
class Constant {
 public:
  Constant(const char* name, int value, std::optional<int> on_wave64 = std::nullopt);
  Constant(const Constant&) = delete;

  const char* name() const { return name_; }
  size_t id() const { return id_; }  // its place in `all_constants()`
  int default_for(const Target& target) const { return target.wave_size == 64 ? on_wave64_ : value_; }

 private:
  const char* name_;
  size_t id_;
  int value_;
  int on_wave64_;
};

const std::vector<const Constant*>& all_constants();

}  // namespace sglk
