// What is compiled for a variant, and the key under which the result is cached.
#pragma once

#include "cache/store.h"
#include "runtime/compiler/compiler.h"
#include "runtime/jit/catalogue.h"

namespace sglk {

Program program_for(const Variant& variant);

// The label is "<target>.<variant>". The text has one "field: value" line for each of variant, target,
// compiler, options, environment and sources.
cache::Key key_for(const Variant& variant, const Target& target, const Compiler& compiler);

}  // namespace sglk
