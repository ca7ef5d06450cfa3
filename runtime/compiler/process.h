// The loader's end of one `sglk-compiler`. See helper/protocol.h.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/descriptor.h"

namespace sglk {

// The helper is gone. Says how it ended, and what it printed.
struct HelperDied : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// All that a helper inherits. A running one is reused only while this stays the same, so not after a `fork`,
// a change of user, or a change to a variable.
struct HelperSetup {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // NAME=value
  pid_t parent;
  uid_t user;
  gid_t group;

  bool operator==(const HelperSetup&) const = default;
};

// Dropping one hangs up, which ends the helper.
class HelperProcess {
 public:
  explicit HelperProcess(HelperSetup setup);

  const HelperSetup& setup() const { return setup_; }

  // False once the host has closed our descriptors.
  bool is_connected() const;

  // From now, `send` and `receive` kill the helper and fail after SGLK_COMPILE_TIMEOUT_S in all.
  void start_timer();

  // These throw HelperDied if it has.
  void send(const std::vector<std::string_view>& list);
  std::string receive();

  // What it has printed, after a colon; or nothing.
  std::string output() const;

 private:
  void await(short events);
  void read_exactly(char* bytes, size_t count);
  std::optional<int> kill_and_reap();
  [[noreturn]] void report_death();

  HelperSetup setup_;
  Descriptor socket_;
  Descriptor output_;
  pid_t pid_ = 0;
  std::future<std::optional<int>> status_;  // none if the host reaps its children, or ignores SIGCHLD
  double timeout_seconds_ = 0;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace sglk
