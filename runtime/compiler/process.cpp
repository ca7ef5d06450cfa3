#include "runtime/compiler/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <functional>
#include <system_error>
#include <thread>
#include <tuple>

#include "cache/entry.h"
#include "runtime/compiler/helper/protocol.h"
#include "runtime/support/elf_file.h"
#include "runtime/support/environment.h"
#include "runtime/support/report.h"

namespace sglk {
namespace {

using Clock = std::chrono::steady_clock;
using Status = std::optional<int>;

// A hundred times the slowest compile.
constexpr double kDefaultTimeoutSeconds = 60;

// For a process that has closed its socket, or been killed, to be gone.
constexpr std::chrono::seconds kExitWait{2};

constexpr size_t kMaxOutputBytes = 2000;

constexpr std::string_view kHelperFile = "sglk-compiler";

[[noreturn]] void fail_to_start(int error) {
  const bool at_limit = error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
  fail("its process could not be started: ", std::strerror(error),
       at_limit ? ". Raise that limit (see `ulimit -a`), or prewarm the cache"
                : ". Check that this user may read " + package_file(kHelperFile).string() +
                      ", or reinstall the package");
}

// A host that has closed its standard streams would be given their numbers, and might print to ours.
Descriptor above_standard_streams(Descriptor descriptor) {
  if (descriptor && descriptor.get() <= STDERR_FILENO) {
    const int copy = ::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0) fail_to_start(errno);
    return Descriptor(copy);
  }
  if (!descriptor) fail_to_start(errno);
  return descriptor;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

// Through the dynamic linker, which needs no execute bit on the file. Some packagers drop that bit.
std::vector<std::string> helper_command(const std::vector<std::string>& arguments) {
  const std::filesystem::path program = package_file(kHelperFile);
  std::vector<std::string> command;
  try {
    command = {ElfFile(program).interpreter(), program};
  } catch (const std::system_error& failure) {
    fail_to_start(failure.code().value());
  }
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

pid_t spawn(HelperSetup setup, const Descriptor& socket, const Descriptor& output) {
  std::vector<std::string> command = helper_command(setup.arguments);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);

  // Signals that are meant for the server also reach its process group or its whole cgroup. The server
  // decides what they mean, and the helper ends when it does.
  sigset_t all, blocked;
  ::sigfillset(&all);
  ::sigemptyset(&blocked);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) ::sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &blocked);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, command[0].c_str(), &actions, &attributes,
                                  null_terminated(command).data(), null_terminated(setup.environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_to_start(error);
  return pid;
}

// A thread starts the helper and then waits for it, since an idle one ends on its own and would stay a
// zombie. The helper's PR_SET_PDEATHSIG follows the thread that started it, and this one ends only with the
// process.
std::pair<pid_t, std::future<Status>> run_on_own_thread(std::function<pid_t()> start) {
  std::packaged_task<pid_t()> starting(std::move(start));
  const std::shared_future<pid_t> started = starting.get_future();
  std::packaged_task<Status()> task([starting = std::move(starting), started]() mutable {
    starting();
    const pid_t pid = started.get();
    int status = 0;
    return TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) == pid ? Status(status) : std::nullopt;
  });
  std::future<Status> status = task.get_future();

  sigset_t all, before;  // the thread must not take the host's signals
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = 0;
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& failure) {
    error = failure.code().value();
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) fail_to_start(error);
  return {started.get(), std::move(status)};
}

std::string describe_end(Status status) {
  if (!status) return "ended";
  if (WIFEXITED(*status)) return concat("exited with status ", WEXITSTATUS(*status));
  if (WTERMSIG(*status) == SIGKILL) return "was killed (SIGKILL, which a memory limit also sends)";
  return concat("crashed (", ::strsignal(WTERMSIG(*status)), ")");
}

}  // namespace

HelperProcess::HelperProcess(HelperSetup setup) : setup_(std::move(setup)) {
  start_timer();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to_start(errno);
  Descriptor ours(ends[0]), theirs(ends[1]);
  socket_ = above_standard_streams(std::move(ours));
  theirs = above_standard_streams(std::move(theirs));
  output_ = above_standard_streams(Descriptor(::memfd_create("sglk-compiler", MFD_CLOEXEC)));
  std::tie(pid_, status_) = run_on_own_thread([&] { return spawn(setup_, theirs, output_); });
}

bool HelperProcess::is_connected() const {
  return socket_.is_intact() && output_.is_intact();
}

void HelperProcess::start_timer() {
  timeout_seconds_ = environment_seconds("SGLK_COMPILE_TIMEOUT_S").value_or(kDefaultTimeoutSeconds);
  const std::chrono::duration<double> timeout(timeout_seconds_);
  deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

void HelperProcess::send(const std::vector<std::string_view>& list) {
  std::string message(sizeof(helper::MessageSize), '\0');
  for (const std::string_view item : list) message.append(item).push_back('\0');
  const helper::MessageSize size = message.size() - sizeof size;
  std::memcpy(message.data(), &size, sizeof size);

  for (std::string_view rest = message; !rest.empty();) {
    await(POLLOUT);
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) report_death();
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::string HelperProcess::receive() {
  helper::MessageSize size = 0;
  read_exactly(reinterpret_cast<char*>(&size), sizeof size);
  if (size > cache::kMaxEntryBytes) {
    kill_and_reap();
    throw HelperDied("its process sent a garbled answer" + output());
  }
  std::string message(size, '\0');
  read_exactly(message.data(), size);
  return message;
}

std::string HelperProcess::output() const {
  std::array<char, kMaxOutputBytes> bytes;
  const ssize_t count = ::pread(output_.get(), bytes.data(), bytes.size(), 0);
  const std::string_view text = trim({bytes.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))});
  return text.empty() ? "" : concat(": ", text);
}

void HelperProcess::await(short events) {
  pollfd socket{.fd = socket_.get(), .events = events};
  // In slices, and with one more look after the deadline, in case it is this process that was stopped.
  for (bool late = false; ::poll(&socket, 1, 100) <= 0; late = Clock::now() > deadline_) {
    if (!late) continue;
    kill_and_reap();
    fail("its process gave no answer within ", timeout_seconds_, " s, and was stopped", output(),
         ". If the machine is only slow, raise SGLK_COMPILE_TIMEOUT_S, or prewarm the cache");
  }
}

void HelperProcess::read_exactly(char* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    await(POLLIN);
    const ssize_t got = ::recv(socket_.get(), bytes + done, count - done, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) report_death();
    done += std::max<ssize_t>(got, 0);
  }
}

Status HelperProcess::kill_and_reap() {
  const auto has_ended = [&](std::chrono::seconds wait) {
    return status_.wait_for(wait) == std::future_status::ready;
  };
  if (!has_ended({})) ::kill(-pid_, SIGKILL);  // its group, in case the compiler has started programs
  return has_ended(kExitWait) ? status_.get() : std::nullopt;
}

void HelperProcess::report_death() {
  status_.wait_for(kExitWait);
  const Status status = kill_and_reap();
  throw HelperDied(concat("its process ", describe_end(status), output()));
}

}  // namespace sglk
