#include "tools/simulator/support/words.h"

#include <algorithm>

namespace sglk::sim {

std::vector<std::string_view> words(std::string_view text, char separator) {
  std::vector<std::string_view> found;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

}  // namespace sglk::sim
