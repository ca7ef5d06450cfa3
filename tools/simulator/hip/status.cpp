#include "tools/simulator/hip/status.h"

#include <utility>

namespace sglk::sim {
namespace {

struct Failure {
  Status status = Status::kSuccess;
  std::string message;
  bool is_unread = false;
};

Failure& last_failure() {
  thread_local Failure failure;
  return failure;
}

const char* name_of(Status status) {
  switch (status) {
      // clang-format off
    case Status::kSuccess: return "hipSuccess";
    case Status::kInvalidValue: return "hipErrorInvalidValue";
    case Status::kOutOfMemory: return "hipErrorOutOfMemory";
    case Status::kNotInitialized: return "hipErrorNotInitialized";
    case Status::kInvalidConfiguration: return "hipErrorInvalidConfiguration";
    case Status::kInvalidPitchValue: return "hipErrorInvalidPitchValue";
    case Status::kNoDevice: return "hipErrorNoDevice";
    case Status::kInvalidDevice: return "hipErrorInvalidDevice";
    case Status::kInvalidImage: return "hipErrorInvalidImage";
    case Status::kInvalidContext: return "hipErrorInvalidContext";
    case Status::kNoBinaryForGpu: return "hipErrorNoBinaryForGpu";
    case Status::kInvalidHandle: return "hipErrorInvalidHandle";
    case Status::kNotFound: return "hipErrorNotFound";
    case Status::kIllegalAddress: return "hipErrorIllegalAddress";
    case Status::kHostMemoryAlreadyRegistered: return "hipErrorHostMemoryAlreadyRegistered";
    case Status::kHostMemoryNotRegistered: return "hipErrorHostMemoryNotRegistered";
    case Status::kLaunchFailure: return "hipErrorLaunchFailure";
    case Status::kStreamCaptureUnsupported: return "hipErrorStreamCaptureUnsupported";
    case Status::kUnknown: break;
      // clang-format on
  }
  return "hipErrorUnknown";
}

}  // namespace

int record_failure() noexcept {
  Failure& failure = last_failure();
  try {
    throw;
  } catch (const Error& error) {
    failure = {error.status(), error.what(), true};
  } catch (const std::bad_alloc&) {
    failure = {Status::kOutOfMemory, "out of memory", true};
  } catch (const std::exception& error) {
    failure = {Status::kUnknown, error.what(), true};
  }
  return static_cast<int>(failure.status);
}

extern "C" const char* hipGetErrorName(int code) {
  return name_of(static_cast<Status>(code));
}

extern "C" const char* hipGetErrorString(int code) {
  const Failure& failure = last_failure();
  const bool is_last = code != 0 && code == static_cast<int>(failure.status);
  return is_last ? failure.message.c_str() : hipGetErrorName(code);
}

extern "C" int hipGetLastError() {
  Failure& failure = last_failure();
  return std::exchange(failure.is_unread, false) ? static_cast<int>(failure.status) : 0;
}

}  // namespace sglk::sim
