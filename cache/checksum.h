#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sglk::cache {

// CRC-64/XZ. Pass an earlier result as `so_far` to continue it over more bytes.
uint64_t checksum(std::string_view bytes, uint64_t so_far = 0);

constexpr size_t kHexDigits = 16;

// In lower case, and padded to `kHexDigits`.
std::string to_hex(uint64_t value);

}  // namespace sglk::cache
