#include "tests/simulator/harness.h"

#include <iostream>
#include <map>
#include <stdexcept>

namespace sglk::sim::test {

Shape flat(unsigned workgroups, unsigned work_items, unsigned lds_bytes) {
  return {{workgroups, 1, 1}, {work_items, 1, 1}, lds_bytes};
}

void check(int status) {
  if (status != 0) throw std::runtime_error(hipGetErrorString(status));
}

testing::AssertionResult fails(int status, HipStatus expected, std::initializer_list<const char*> phrases) {
  const std::string explanation = hipGetErrorString(status);
  if (status != expected) return testing::AssertionFailure() << "status " << status << ": " << explanation;
  for (const char* phrase : phrases) {
    if (explanation.find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << "no '" << phrase << "' in: " << explanation;
    }
  }
  return testing::AssertionSuccess();
}

void pose_as(const std::string& targets) {
  check(sglkSimConfigure(comgr_path().c_str(), targets.c_str()));
  check(hipSetDevice(0));
}

Kernel::Kernel(const std::string& file, const std::string& name, const std::string& target) {
  static std::map<std::string, void*> modules;
  void*& module = modules[file + " " + target];
  if (module == nullptr) check(hipModuleLoadData(&module, code_object(file, target).data()));
  check(hipModuleGetFunction(&function_, module, name.c_str()));
}

int Kernel::launch(const Shape& shape, Arguments arguments, void* stream) const {
  void* parameter = &arguments;
  return hipModuleLaunchKernel(function_, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
                               shape.block[1], shape.block[2], shape.lds_bytes, stream, &parameter, nullptr);
}

void OnTarget::SetUp() {
  if (!compiler_knows(target())) {
    std::cerr << "NOT RUN: this hiprtc is too old for " << target() << "\n";
    GTEST_SKIP();
  }
  pose_as(target());
}

std::string target_name(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace sglk::sim::test
