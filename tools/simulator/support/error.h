// Failures travel as exceptions and become HIP status codes at the C interface.
#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

enum class Status {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidConfiguration = 9,
  kInvalidPitchValue = 12,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kHostMemoryAlreadyRegistered = 712,
  kHostMemoryNotRegistered = 713,
  kLaunchFailure = 719,
  kStreamCaptureUnsupported = 900,
  kUnknown = 999,
};

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

// One piece of a message. Addresses print in hexadecimal.
class Text {
 public:
  Text(const char* text) : text_(text) {}
  Text(const std::string& text) : text_(text) {}
  Text(std::string_view text) : text_(text) {}
  Text(const void* address) : number_(reinterpret_cast<i64>(address)), radix_(16) {}
  Text(std::integral auto number) : number_(static_cast<i64>(number)), radix_(10) {}

  void append_to(std::string& message) const;

 private:
  std::string_view text_;
  i64 number_ = 0;
  int radix_ = 0;
};

inline Text hex(u64 number) {
  return reinterpret_cast<const void*>(number);
}

std::string concat(std::initializer_list<Text> pieces);

[[noreturn, gnu::cold]] void fail(Status status, std::initializer_list<Text> pieces);

}  // namespace sglk::sim
