// What is compiled for a variant, and the key under which the result is cached.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "cache/store.h"
#include "runtime/compiler/compiler.h"
#include "runtime/jit/catalogue.h"

namespace sglk {

Program program_for(const Variant& variant);

// "<target>.<variant>"
std::string label_for(std::string_view variant, std::string_view target);

// The text has one "field: value" line for each of variant, target, compiler, options, environment and
// sources.
cache::Key key_for(const Variant& variant, const Target& target, const Compiler& compiler);

using KeyFields = std::map<std::string, std::string>;

KeyFields fields_of(std::string_view key_text);

}  // namespace sglk
