#include "cache/entry.h"

#include <array>
#include <bit>
#include <cstring>

#include "cache/checksum.h"

namespace sglk::cache {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic{'S', 'G', 'L', 'K', 'O', 'B', 'J', '\n'};

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t key_size;
  uint64_t payload_size;
};

template <class T>
void append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace

std::string encode(std::string_view key, std::string_view payload) {
  std::string bytes;
  append(bytes, Header{kMagic, kFormatVersion, static_cast<uint32_t>(key.size()), payload.size()});
  bytes.append(key).append(payload);
  append(bytes, checksum(bytes));
  return bytes;
}

Entry decode(std::string_view bytes) {
  if (bytes.size() < sizeof(Header) + sizeof(uint64_t)) throw DamagedEntry("too short to be an entry");
  const auto header = read_at<Header>(bytes, 0);
  if (header.magic != kMagic) throw DamagedEntry("not a cache entry");
  if (header.version != kFormatVersion)
    throw DamagedEntry("unknown format " + std::to_string(header.version));

  const std::string_view covered = bytes.substr(0, bytes.size() - sizeof(uint64_t));
  const std::string_view body = covered.substr(sizeof(Header));
  if (header.key_size > body.size() || header.payload_size != body.size() - header.key_size) {
    throw DamagedEntry("its length is not the one it records");
  }
  if (checksum(covered) != read_at<uint64_t>(bytes, covered.size())) throw DamagedEntry("wrong checksum");
  return {std::string(body.substr(0, header.key_size)), std::string(body.substr(header.key_size))};
}

}  // namespace sglk::cache
