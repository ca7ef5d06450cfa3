#pragma once

#include <optional>
#include <string>

namespace sglk {

// If this process has a resource limit that a compile can exceed: a sentence that names it, and the cure. The
// compiler's process inherits the limits, and LLVM does not say which one it met.
std::optional<std::string> blame_a_limit();

}  // namespace sglk
