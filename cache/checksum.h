#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sglk::cache {

// CRC-64/XZ. Pass an earlier result as `so_far` to continue it over more bytes.
uint64_t checksum(std::string_view bytes, uint64_t so_far = 0);

// Sixteen lower-case digits.
std::string to_hex(uint64_t value);

}  // namespace sglk::cache
