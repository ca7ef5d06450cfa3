#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace sglk {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::ostringstream text;
  std::string_view before;
  for (const auto& part : parts) {
    text << before << part;
    before = separator;
  }
  return text.str();
}

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// The trimmed, non-empty pieces between separators.
std::vector<std::string> split(std::string_view text, char separator);

// Python drops a whole message for one byte that is not UTF-8, so bytes past ASCII become '?'.
std::string printable(std::string_view text);

}  // namespace sglk
