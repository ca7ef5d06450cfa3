// Preloaded into a child process, this makes the C library misbehave in the way that FAULT names.
#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

bool fault_is(const char* name) {
  const char* fault = std::getenv("FAULT");
  return fault && std::strcmp(fault, name) == 0;
}

bool is_in_cache(int descriptor) {
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 && std::strstr(path.data(), ".sglk.");
}

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

extern "C" {

int fcntl(int descriptor, int command, ...) {
  if (command == F_SETLK && fault_is("ENOLCK")) return fail_with(ENOLCK);
  if (command == F_SETLK && fault_is("ESTALE")) return fail_with(ESTALE);
  va_list arguments;
  va_start(arguments, command);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  return REAL(fcntl)(descriptor, command, argument);
}

// The disk fills part of the way through a file.
ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (fault_is("ENOSPC") && is_in_cache(descriptor)) {
    if (lseek(descriptor, 0, SEEK_CUR) > 0) return fail_with(ENOSPC);
    count /= 2;
  }
  return REAL(write)(descriptor, bytes, count);
}

// NFS reports a full quota only when the file is closed.
int close(int descriptor) {
  const bool over_quota = fault_is("EDQUOT") && is_in_cache(descriptor);
  const int status = REAL(close)(descriptor);
  return over_quota ? fail_with(EDQUOT) : status;
}

// comgr makes a temporary folder for each step of a compile.
int mkdir(const char* path, mode_t mode) noexcept {
  if (std::strstr(path, "/comgr-")) {
    if (fault_is("stop in compiler")) std::raise(SIGSTOP);
    if (fault_is("die in compiler")) std::raise(SIGKILL);
  }
  return REAL(mkdir)(path, mode);
}

int rename(const char* from, const char* to) noexcept {
  if (fault_is("die before rename") && std::strstr(to, ".sglk")) std::raise(SIGKILL);
  return REAL(rename)(from, to);
}

int getpwuid_r(uid_t user, passwd* entry, char* strings, size_t size, passwd** found) {
  if (!fault_is("no passwd entry")) return REAL(getpwuid_r)(user, entry, strings, size, found);
  *found = nullptr;
  return 0;
}

}  // extern "C"
