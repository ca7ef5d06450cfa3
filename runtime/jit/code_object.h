// A variant's code object: from a cache, or else from the compiler.
#pragma once

#include <string>

#include "runtime/jit/cache_layers.h"
#include "runtime/jit/catalogue.h"

namespace sglk {

// For a call. Honours SGLK_NO_COMPILE, and succeeds even if the result cannot be stored. Threads may call it
// side by side.
std::string code_object_for(const Variant& variant, const Target& target);

// For `sglk info` and for tests; it is not cached. `source` may include kernel sources.
std::string compile_probe(const std::string& source, const Target& target);

// Whether a call would find an intact entry.
bool is_cached(const Variant& variant, const Target& target, const CacheLayers& layers);

// For prewarming: leaves an intact entry in `store`, or fails. Returns whether it had to compile. Threads may
// call it side by side.
bool prewarm(const Variant& variant, const Target& target, const cache::Store& store);

}  // namespace sglk
