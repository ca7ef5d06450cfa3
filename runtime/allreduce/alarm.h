#pragma once

#include <cstdint>
#include <string>

#include "runtime/device.h"

namespace sglk {

// A word of host memory in which a kernel reports a failed barrier. A thread watches it and logs the failure,
// since a replayed graph runs none of our host code.
class Alarm {
 public:
  // Reads SGLK_ALLREDUCE_TIMEOUT_S.
  Alarm(Device& device, int rank);
  Alarm(const Alarm&) = delete;
  ~Alarm();

  uint32_t* device_address() const;
  uint64_t timeout_ticks() const;

  // Fails if a kernel has raised the alarm.
  void expect_silent() const;

  // Under the set-up lock. Logs a raised alarm once.
  void report();

 private:
  uint32_t fault() const;
  std::string describe(uint32_t fault) const;

  Device& device_;
  int rank_;
  double timeout_seconds_;
  uint32_t* word_;
  bool reported_ = false;
};

}  // namespace sglk
