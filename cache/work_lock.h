#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "cache/file.h"

namespace sglk::cache {

// Keeps processes from doing the same work at once. It only saves work, so it never fails: if the lock
// cannot be had within `timeout`, or at all, the caller goes on without it.
//
// It is a POSIX record lock, which NFS honours, the kernel drops when its holder dies, and a forked child
// does not inherit. It does not exclude threads of one process.
class WorkLock {
 public:
  WorkLock() = default;  // not held
  WorkLock(std::filesystem::path path, mode_t mode, std::chrono::milliseconds timeout);
  ~WorkLock();

  bool held() const { return file_.has_value(); }

 private:
  std::filesystem::path path_;
  std::optional<File> file_;
};

}  // namespace sglk::cache
