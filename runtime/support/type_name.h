#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>

namespace sglk {

// How device code spells a type that it shares with the host, such as "sglk::GatedArgs".
template <class T>
std::string type_name() {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr), std::free);
  return name.get();
}

}  // namespace sglk
