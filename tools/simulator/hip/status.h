// The edge of the C interface: exceptions stop here.
#pragma once

#include "tools/simulator/support/error.h"

namespace sglk::sim {

// Makes the exception in flight this thread's last failure, and returns its code.
int record_failure() noexcept;

template <class Body>
int status_of(Body body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return record_failure();
  }
}

template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) fail(Status::kInvalidValue, {"a required pointer is null"});
  return *pointer;
}

}  // namespace sglk::sim
