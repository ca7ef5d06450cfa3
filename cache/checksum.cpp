#include "cache/checksum.h"

#include <array>
#include <cinttypes>
#include <cstdio>

namespace sglk::cache {
namespace {

constexpr uint64_t kPolynomial = 0xC96C5795D7870F42;

constexpr std::array<uint64_t, 256> kRemainders = [] {
  std::array<uint64_t, 256> remainders{};
  for (uint64_t byte = 0; byte < remainders.size(); ++byte) {
    uint64_t remainder = byte;
    for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) * kPolynomial);
    remainders[byte] = remainder;
  }
  return remainders;
}();

}  // namespace

uint64_t checksum(std::string_view bytes, uint64_t so_far) {
  uint64_t state = ~so_far;
  for (const char byte : bytes)
    state = kRemainders[(state ^ static_cast<uint8_t>(byte)) & 0xFF] ^ (state >> 8);
  return ~state;
}

std::string to_hex(uint64_t value) {
  std::array<char, kHexDigits + 1> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, value);
  return digits.data();
}

}  // namespace sglk::cache
