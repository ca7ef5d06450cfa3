// `sglk-compiler`: runs hiprtc or NVRTC for the loader, so that LLVM's exits, crashes and signal handlers
// stay out of the server. See protocol.h.
//
// It uses the C library only. Linking the system's libstdc++ would keep a compiler from loading the newer
// one that it ships with.
#include <dirent.h>
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/compiler/helper/hiprtc_api.h"
#include "runtime/compiler/helper/nvrtc_api.h"
#include "runtime/compiler/helper/protocol.h"

namespace sglk::helper {
namespace {

constexpr int kLoader = STDIN_FILENO;

// The running compile's temporary folder, which is ours to remove if the loader dies.
pthread_mutex_t folder_mutex = PTHREAD_MUTEX_INITIALIZER;
const char* folder = nullptr;

void set_folder(const char* path) {
  ::pthread_mutex_lock(&folder_mutex);
  folder = path;
  ::pthread_mutex_unlock(&folder_mutex);
}

void remove_tree(const char* root) {
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    ::remove(path);
    return 0;
  };
  ::nftw(root, remove_one, 1, FTW_DEPTH | FTW_PHYS);
}

[[noreturn]] void leave() {
  ::pthread_mutex_lock(&folder_mutex);
  // The compiler's thread may still be adding files.
  for (int pass = 0; folder && pass < 8 && ::access(folder, F_OK) == 0; ++pass) remove_tree(folder);
  ::_exit(0);
}

// Ends the process when the loader hangs up or dies, even if the compiler has hung.
void* watch_loader(void* /*unused*/) {
  pollfd hangup{.fd = kLoader, .events = POLLRDHUP};
  TEMP_FAILURE_RETRY(::poll(&hangup, 1, -1));
  leave();
}

template <class T>
T* allocate(size_t count) {
  void* memory = std::calloc(count + 1, sizeof(T));
  if (!memory) die("out of memory for %zu bytes", count * sizeof(T));
  return static_cast<T*>(memory);
}

template <class Transfer, class Byte>
void transfer_all(Transfer transfer, Byte* bytes, size_t count) {
  while (count > 0) {
    const ssize_t done = TEMP_FAILURE_RETRY(transfer(kLoader, bytes, count, MSG_NOSIGNAL));
    if (done <= 0) leave();
    bytes += done;
    count -= done;
  }
}

void send_message(std::string_view bytes) {
  const MessageSize size = bytes.size();
  transfer_all(::send, reinterpret_cast<const char*>(&size), sizeof size);
  transfer_all(::send, bytes.data(), bytes.size());
}

// Constructing one receives it.
class List {
 public:
  List() {
    MessageSize size = 0;
    transfer_all(::recv, reinterpret_cast<char*>(&size), sizeof size);
    bytes_ = allocate<char>(size);
    transfer_all(::recv, bytes_, size);
    items = allocate<const char*>(std::count(bytes_, bytes_ + size, '\0'));
    for (const char* item = bytes_; item < bytes_ + size; item += std::strlen(item) + 1)
      items[count++] = item;
  }
  List(const List&) = delete;
  ~List() {
    std::free(bytes_);
    std::free(static_cast<void*>(items));
  }

  const char** items;
  int count = 0;

 private:
  char* bytes_;
};

// hiprtc's interface mirrors NVRTC's, so one sequence of calls drives both.
struct Rtc {
  int (*create)(void**, const char*, const char*, int, const char**, const char**);
  int (*compile)(void*, int, const char* const*);
  int (*log_size)(void*, size_t*);
  int (*log)(void*, char*);
  int (*code_size)(void*, size_t*);
  int (*code)(void*, char*);
  int (*destroy)(void**);
};

Rtc open_hiprtc(const HiprtcApi& api, const ComgrApi& comgr, FILE* architectures) {
  size_t count = 0;
  comgr.amd_comgr_get_isa_count(&count);
  for (size_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    if (comgr.amd_comgr_get_isa_name(index, &name) != 0) continue;
    // The triple before the name varies with LLVM's version.
    if (const char* processor = std::strstr(name, "gfx")) std::fprintf(architectures, "%s\n", processor);
  }
  return {api.hiprtcCreateProgram, api.hiprtcCompileProgram, api.hiprtcGetProgramLogSize,
          api.hiprtcGetProgramLog, api.hiprtcGetCodeSize,    api.hiprtcGetCode,
          api.hiprtcDestroyProgram};
}

Rtc open_nvrtc(const NvrtcApi& api, FILE* architectures) {
  int count = 0;
  api.nvrtcGetNumSupportedArchs(&count);
  int* capabilities = allocate<int>(count);
  api.nvrtcGetSupportedArchs(capabilities);
  for (const int capability : std::span(capabilities, count))
    std::fprintf(architectures, "sm_%d\n", capability);
  std::free(capabilities);
  return {api.nvrtcCreateProgram, api.nvrtcCompileProgram, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog,
          api.nvrtcGetCUBINSize,  api.nvrtcGetCUBIN,       api.nvrtcDestroyProgram};
}

Rtc open_compiler(std::string_view interface, std::span<char*> paths) {
  // Last first: a library asks for the next one by a soname that may not be on the search path.
  for (size_t index = paths.size(); index-- > 0;) Library::open(paths[index]);

  char* names = nullptr;
  size_t size = 0;
  FILE* architectures = ::open_memstream(&names, &size);
  const Rtc rtc = interface == "nvrtc"
                      ? open_nvrtc({Library::open(paths[0])}, architectures)
                      : open_hiprtc({Library::open(paths[0])}, {Library::open(paths[1])}, architectures);
  std::fclose(architectures);
  send_message({names, size});
  std::free(names);
  return rtc;
}

void send_output(void* program, int (*size_of)(void*, size_t*), int (*copy)(void*, char*)) {
  size_t size = 0;
  if (size_of(program, &size) != 0) size = 0;
  char* bytes = allocate<char>(size);
  if (size != 0 && copy(program, bytes) != 0) size = 0;
  send_message({bytes, size});
  std::free(bytes);
}

void enter(const char* path) {
  if (::chdir(path) != 0) die("cannot enter %s: %s", path, std::strerror(errno));
}

void serve_request(const Rtc& rtc) {
  const List job, options, names, texts;
  set_folder(job.items[0]);
  // LLVM never sees the folder's name, in which it would take each % for a random digit.
  enter(job.items[0]);
  ::setenv("TMPDIR", "/proc/self/cwd", 1);

  void* program = nullptr;
  const int status =
      rtc.create(&program, job.items[1], "sglk_program", names.count, texts.items, names.items);
  if (status != 0) die("creating the program failed with status %d", status);
  const bool compiled = rtc.compile(program, options.count, options.items) == 0;
  enter("/");  // or an idle helper would keep that file system from being unmounted
  if (compiled) remove_tree(job.items[0]);  // the loader may have no descriptor to spare for that
  send_output(program, rtc.log_size, rtc.log);
  compiled ? send_output(program, rtc.code_size, rtc.code) : send_message({});
  rtc.destroy(&program);
  set_folder(nullptr);
}

// Or we would keep the server's sockets and pipes open after it has closed them.
void close_inherited_descriptors() {
  DIR* listing = ::opendir("/proc/self/fd");
  if (!listing) return;
  while (const dirent* entry = ::readdir(listing)) {
    const int descriptor = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (descriptor > STDERR_FILENO && descriptor != ::dirfd(listing)) ::close(descriptor);
  }
  ::closedir(listing);
}

bool has_request() {
  pollfd request{.fd = kLoader, .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&request, 1, kIdleSeconds * 1000)) > 0;
}

}  // namespace
}  // namespace sglk::helper

int main(int count, char** arguments) {
  using namespace sglk::helper;
  if (count < 3 || (count < 4 && std::string_view(arguments[1]) != "nvrtc")) {
    die("%s is started by sgl_kernel. To compile ahead of time, run `sglk prewarm`\n", arguments[0]);
  }
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // a stopped helper must wake to see the loader hang up
  ::prctl(PR_SET_NAME, "sglk-compiler");
  close_inherited_descriptors();
  const rlimit no_core_file{};
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  pthread_t watcher{};
  if (const int error = ::pthread_create(&watcher, nullptr, watch_loader, nullptr)) {
    die("cannot start a thread: %s", std::strerror(error));
  }

  const Rtc rtc = open_compiler(arguments[1], std::span(arguments + 2, count - 2));
  enter("/");  // only now, since LD_LIBRARY_PATH may be relative
  while (has_request()) serve_request(rtc);
  ::_exit(0);
}
