// The results of tuning, as cache entries. Their variant is "tuning." and a problem's name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cache/store.h"
#include "runtime/target/target.h"

namespace sglk {

constexpr std::string_view kTuningPrefix = "tuning.";

// `release` stands for the rules, which a choice is relative to, and `machine` for all else that timing
// depends on.
cache::Key tuning_key(std::string_view variant, const Target& target, std::string_view release,
                      std::string_view machine);

// From the first cache that has it intact.
std::optional<std::string> find_tuning(const cache::Key& key);

// False if there is no cache that can be written.
bool store_tuning(const cache::Key& key, std::string_view payload);

}  // namespace sglk
