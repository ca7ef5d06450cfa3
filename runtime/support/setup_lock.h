#pragma once

#include <mutex>

namespace sglk {

// Guards all one-time work: opening libraries and devices, compiling and loading. hiprtc runs one compile at
// a time anyway, and warm calls never take it. `fork` waits for it, since a child forked in the middle of a
// compile would hang in its own first one.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_setup();

}  // namespace sglk
