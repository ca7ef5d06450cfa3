// Turns a kernel's access to unmapped memory into an error.
#pragma once

namespace sglk::sim {

// While one exists, SIGSEGV and SIGBUS come here first; faults elsewhere go on to the handlers that were in
// place, such as Python's faulthandler, and those are put back afterwards.
class FaultGuard {
 public:
  FaultGuard();
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard();

  // Throws if `body` faults. A fault abandons its frames, so they must own nothing.
  static void run(void (*body)(void*), void* argument);
};

}  // namespace sglk::sim
