#include "runtime/device/constant.h"

namespace sglk {
namespace {

std::vector<const Constant*>& constants() {
  static auto* const list = new std::vector<const Constant*>;
  return *list;
}

}  // namespace

Constant::Constant(const char* name, int value, std::optional<int> on_wave64)
    : name_(name), id_(constants().size()), value_(value), on_wave64_(on_wave64.value_or(value)) {
  constants().push_back(this);
}

const std::vector<const Constant*>& all_constants() {
  return constants();
}

}  // namespace sglk
