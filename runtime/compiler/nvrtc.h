#pragma once

#include <memory>

#include "runtime/compiler/compiler.h"

namespace sglk {

std::unique_ptr<Compiler> open_nvrtc();

}  // namespace sglk
