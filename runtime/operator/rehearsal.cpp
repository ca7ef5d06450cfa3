#include "runtime/operator/rehearsal.h"

#include <utility>

namespace sglk {
namespace {

thread_local Rehearsal* innermost = nullptr;

}  // namespace

Rehearsal::Rehearsal() : outer_(std::exchange(innermost, this)) {}

Rehearsal::~Rehearsal() {
  innermost = outer_;
}

Rehearsal* Rehearsal::current() {
  return innermost;
}

}  // namespace sglk
