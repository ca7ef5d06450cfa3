#pragma once

#include <string>

#include "runtime/support/shared_library.h"

namespace sglk {

// Names a library's contents, whatever its path and file times: its ELF build-id, or for want of one its size
// and a hash of sampled blocks. Hashing all of LLVM would add a third of a second to every start.
std::string fingerprint(const SharedLibrary& library);

}  // namespace sglk
