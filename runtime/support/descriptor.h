#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <utility>

namespace sglk {

// Owns a file descriptor, or none if it is negative.
//
// A daemon closes every descriptor that it finds, and its own files then get those numbers. So this remembers
// which file it had, and never closes another.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number), file_(file_at(number)) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), file_(std::exchange(other.file_, std::nullopt)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~Descriptor() {
    if (is_intact()) ::close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  // Whether the number still names the same file. Ask before using one that was kept between calls.
  bool is_intact() const { return file_ && file_at(number_) == file_; }

 private:
  using FileId = std::optional<std::pair<dev_t, ino_t>>;

  static FileId file_at(int number) {
    struct stat status{};
    if (number < 0 || ::fstat(number, &status) != 0) return std::nullopt;
    return std::pair(status.st_dev, status.st_ino);
  }

  int number_;
  FileId file_;
};

}  // namespace sglk
