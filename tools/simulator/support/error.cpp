#include "tools/simulator/support/error.h"

#include <array>
#include <charconv>

namespace sglk::sim {

void Text::append_to(std::string& message) const {
  std::array<char, 24> digits{};
  if (radix_ == 10) std::to_chars(digits.begin(), digits.end(), number_);
  if (radix_ == 16) std::to_chars(digits.begin(), digits.end(), static_cast<u64>(number_), 16);
  message.append(text_).append(radix_ == 16 ? "0x" : "").append(digits.data());
}

std::string concat(std::initializer_list<Text> pieces) {
  std::string message;
  for (const Text& piece : pieces) piece.append_to(message);
  return message;
}

void fail(Status status, std::initializer_list<Text> pieces) {
  throw Error(status, concat(pieces));
}

}  // namespace sglk::sim
