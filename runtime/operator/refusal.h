#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace sglk {

// An operator does not take its arguments, and has allocated, launched and written nothing.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(const std::string& message);

  // PyTorch hands Python only the message of an exception, as a RuntimeError. This tells whether that was of
  // the calling thread's latest refusal.
  static bool was_thrown_with(std::string_view message);
};

}  // namespace sglk
