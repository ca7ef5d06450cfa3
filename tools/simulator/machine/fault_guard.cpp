#include "tools/simulator/machine/fault_guard.h"

#include <array>
#include <csetjmp>
#include <csignal>
#include <mutex>

#include "tools/simulator/support/error.h"

namespace sglk::sim {
namespace {

constexpr std::array kSignals{SIGSEGV, SIGBUS};

std::mutex installation;
int guards = 0;
std::array<struct sigaction, kSignals.size()> previous_actions;

struct Landing {
  sigjmp_buf jump;
  void* volatile address;
};

// Initial-exec, because the first use of any other thread-local variable may allocate, inside the handler.
[[gnu::tls_model("initial-exec")]] thread_local Landing* landing = nullptr;

void on_fault(int signal, siginfo_t* info, void* context) {
  if (landing != nullptr) {
    landing->address = info->si_addr;
    siglongjmp(landing->jump, 1);
  }
  const struct sigaction& previous = previous_actions[signal == kSignals[1]];
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(signal, info, context);
  } else if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(signal, &previous, nullptr);
    raise(signal);
  } else {
    previous.sa_handler(signal);
  }
}

}  // namespace

FaultGuard::FaultGuard() {
  const std::scoped_lock lock(installation);
  if (guards++ > 0) return;
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;  // not deferred, so the jump need restore no mask
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous_actions[i]);
}

FaultGuard::~FaultGuard() {
  const std::scoped_lock lock(installation);
  if (--guards > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_actions[i], nullptr);
}

void FaultGuard::run(void (*body)(void*), void* argument) {
  struct Disarm {
    ~Disarm() { landing = nullptr; }
  } const disarm;
  Landing here;
  if (sigsetjmp(here.jump, 0) != 0) {
    // The processor does not say which address it was if no process could map it.
    if (here.address == nullptr)
      fail(Status::kIllegalAddress, {"illegal memory access: a null or wild pointer"});
    fail(Status::kIllegalAddress, {"illegal memory access at ", here.address});
  }
  landing = &here;
  body(argument);
}

}  // namespace sglk::sim
