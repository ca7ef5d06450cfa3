#include "cache/work_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

namespace sglk::cache {
namespace {

constexpr std::chrono::milliseconds kPollInterval{5};

// Polls, since a blocking wait on a stopped holder could not be given up.
bool acquire(const File& file, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  struct flock whole_file{};
  whole_file.l_type = F_WRLCK;
  while (::fcntl(file.descriptor(), F_SETLK, &whole_file) != 0) {
    const bool taken = errno == EAGAIN || errno == EACCES || errno == EINTR;
    if (!taken || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kPollInterval);
  }
  return true;
}

}  // namespace

WorkLock::WorkLock(std::filesystem::path path, mode_t mode, std::chrono::milliseconds timeout)
    : path_(std::move(path)) {
  try {
    if (!acquire(file_.emplace(path_, O_RDWR | O_CREAT | O_NOFOLLOW, mode), timeout)) file_.reset();
  } catch (const std::system_error&) {
    file_.reset();
  }
}

// Waiters keep the unlinked file open and are woken as usual. A newcomer finds the finished work instead.
WorkLock::~WorkLock() {
  if (held()) ::unlink(path_.c_str());
}

}  // namespace sglk::cache
