#pragma once

#include <string_view>
#include <vector>

namespace sglk::sim {

// The non-empty pieces of `text` between separators.
std::vector<std::string_view> words(std::string_view text, char separator = ' ');

}  // namespace sglk::sim
