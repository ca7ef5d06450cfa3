#include "runtime/operator/refusal.h"

namespace sglk {
namespace {

thread_local std::string latest_message;

}  // namespace

Refusal::Refusal(const std::string& message) : std::runtime_error(message) {
  latest_message = message;
}

bool Refusal::was_thrown_with(std::string_view message) {
  return !message.empty() && message == latest_message;
}

}  // namespace sglk
