// Preloaded into a child process, this makes the C library misbehave in the way that the macro FAULT names.
// It is no variable, since the compiler's process does not inherit those.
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
#include <cstring>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

#ifndef FAULT
#define FAULT ""
#endif

namespace {

bool fault_is(const char* name) {
  return std::strcmp(FAULT, name) == 0;
}

bool has_in_path(int descriptor, const char* part) {
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 && std::strstr(path.data(), part);
}

bool is_in_cache(int descriptor) {
  return has_in_path(descriptor, ".sglk.");
}

// Makes the file "hung" in the sandbox, two levels above a compile's folder, and waits for it to be removed.
void hang_once() {
  static bool has_hung = false;
  if (has_hung) return;
  has_hung = true;
  constexpr const char* kMarker = "../../hung";
  mknod(kMarker, S_IFREG | 0644, 0);
  while (access(kMarker, F_OK) == 0) usleep(10'000);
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
  if (fault_is("full temporary folder") && has_in_path(descriptor, "/sglk-compile-"))
    return fail_with(ENOSPC);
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
    if (fault_is("hang in compiler")) hang_once();
    if (fault_is("die in compiler")) std::raise(SIGKILL);
    if (fault_is("crash in compiler")) __builtin_trap();
    if (fault_is("exit in compiler")) {
      std::fputs("LLVM ERROR: out of luck\n", stderr);
      _exit(3);
    }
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
