#include "cache/entry.h"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "cache/checksum.h"

namespace sglk::cache {
namespace {

using namespace std::string_literals;

constexpr size_t kKeySizeAt = 12, kPayloadSizeAt = 16, kChecksumBytes = 8;

// From a buffer of exactly that size, so that AddressSanitizer sees a read of even one byte too many.
std::optional<Entry> try_decode(const std::string& bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  try {
    return decode({exact.data(), exact.size()});
  } catch (const DamagedEntry&) {
    return std::nullopt;
  }
}

void overwrite(std::string& bytes, size_t offset, uint64_t value, size_t width) {
  if (offset + width <= bytes.size()) std::memcpy(&bytes[offset], &value, width);
}

void reseal(std::string& bytes) {
  if (bytes.size() < kChecksumBytes) return;
  const size_t covered = bytes.size() - kChecksumBytes;
  overwrite(bytes, covered, checksum(std::string_view(bytes).substr(0, covered)), kChecksumBytes);
}

class Mutator {
 public:
  explicit Mutator(int seed) : random_(seed) {}

  size_t below(size_t limit) { return limit == 0 ? 0 : random_() % limit; }

  std::string noise(size_t most) {
    std::string bytes(below(most + 1), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }

  void mutate(std::string& bytes) {
    const size_t at = below(bytes.size());
    switch (below(6)) {
      case 0:
        if (!bytes.empty()) bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
        break;
      case 1:
        bytes.resize(at);
        break;
      case 2:
        bytes.insert(below(bytes.size() + 1), noise(16));
        break;
      case 3:
        bytes.erase(at, below(16));
        break;
      case 4:
        overwrite(bytes, kKeySizeAt, awkward_size(bytes), sizeof(uint32_t));
        break;
      default:
        overwrite(bytes, kPayloadSizeAt, awkward_size(bytes), sizeof(uint64_t));
    }
  }

 private:
  // Near zero, the file's size, or where a sum of sizes wraps.
  uint64_t awkward_size(const std::string& bytes) {
    const std::array<uint64_t, 4> centres{0, bytes.size(), uint64_t{1} << 32, uint64_t{1} << 63};
    return centres[below(centres.size())] + below(80) - 40;
  }

  std::mt19937_64 random_;
};

TEST(Checksum, IsCrc64Xz) {
  EXPECT_EQ(to_hex(checksum("123456789")), "995dc9bbdf1939fa");
  EXPECT_EQ(checksum("6789", checksum("12345")), checksum("123456789"));
}

TEST(Entry, HasTheDocumentedLayout) {
  std::string expected = "SGLKOBJ\n\1\0\0\0\3\0\0\0\4\0\0\0\0\0\0\0keycode........"s;
  reseal(expected);
  EXPECT_EQ(encode("key", "code"), expected);
}

TEST(Entry, NoFlippedBitOrCutGoesUnnoticed) {
  const std::string intact = encode("key", "a\0payload"s);
  for (size_t at = 0; at < intact.size(); ++at) {
    EXPECT_FALSE(try_decode(intact.substr(0, at))) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = intact;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << bit));
      EXPECT_FALSE(try_decode(flipped)) << at << " " << bit;
    }
  }
}

TEST(Entry, SizesThatAddUpOnlyByWrappingAreRefused) {
  std::string bytes = encode("key", "code");
  overwrite(bytes, kKeySizeAt, 8, sizeof(uint32_t));
  overwrite(bytes, kPayloadSizeAt, ~uint64_t{0}, sizeof(uint64_t));
  reseal(bytes);
  EXPECT_FALSE(try_decode(bytes));
}

class Mutations : public testing::TestWithParam<int> {};

TEST_P(Mutations, OnlyWhatEncodeMakesIsAccepted) {
  Mutator mutator(GetParam());
  for (int round = 0; round < 5000; ++round) {
    const Entry original{.key = mutator.noise(40), .payload = mutator.noise(100)};
    const std::string intact = encode(original.key, original.payload);
    ASSERT_EQ(decode(intact).key, original.key);
    ASSERT_EQ(decode(intact).payload, original.payload);

    std::string bytes = intact;
    for (size_t count = 1 + mutator.below(3); count > 0; --count) mutator.mutate(bytes);
    ASSERT_EQ(try_decode(bytes).has_value(), bytes == intact) << "round " << round;

    // With a checksum that matches again, the other checks are on their own.
    reseal(bytes);
    if (const auto entry = try_decode(bytes)) {
      ASSERT_EQ(encode(entry->key, entry->payload), bytes) << "round " << round;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Mutations, testing::Values(1, 2, 3));

}  // namespace
}  // namespace sglk::cache
