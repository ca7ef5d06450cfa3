// The kernel sources, as embedded at build time.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/compiler/compiler.h"

namespace sglk {

// Everything under kernel_sources/, sorted by name.
std::span<const SourceFile> embedded_sources();

// The embedded files that `text` includes, directly or not, whatever conditionals say. Sorted by name.
std::vector<SourceFile> sources_included_by(std::string_view text);

}  // namespace sglk
