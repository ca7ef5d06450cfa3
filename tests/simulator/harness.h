// Fixtures that put a simulated device in place, and a handle for launching the kernels of device/.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/simulator/compiler.h"
#include "tests/simulator/device/interface.h"
#include "tests/simulator/hip_functions.h"

namespace sglk::sim::test {

using Words = std::vector<u32>;

struct Shape {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned lds_bytes = 0;
};

Shape flat(unsigned workgroups, unsigned work_items, unsigned lds_bytes = 0);

// Throws the simulator's explanation unless `status` is 0.
void check(int status);

// Whether a call failed with `expected`, and its explanation has all the `phrases`.
testing::AssertionResult fails(int status, HipStatus expected,
                               std::initializer_list<const char*> phrases = {});

void pose_as(const std::string& targets);

class Kernel {
 public:
  // Loads onto the current device, which must be a `target`.
  Kernel(const std::string& file, const std::string& name, const std::string& target);

  int launch(const Shape& shape, Arguments arguments, void* stream = nullptr) const;
  void run(const Shape& shape, const Arguments& arguments) const { check(launch(shape, arguments)); }

 private:
  void* function_ = nullptr;
};

class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const std::string& target() const { return GetParam(); }
  bool is_cdna() const { return target().starts_with("gfx9"); }
  unsigned wave_size() const { return is_cdna() ? 64 : 32; }
};

// For behaviour that does not depend on the target.
class OnGfx942 : public testing::Test {
 protected:
  void SetUp() override { pose_as("gfx942"); }
};

std::string target_name(const testing::TestParamInfo<std::string>& info);

// One target for each instruction set.
#define SGLK_TEST_ON_EACH_FAMILY(Fixture)                                                        \
  INSTANTIATE_TEST_SUITE_P(                                                                      \
      Family, Fixture,                                                                           \
      testing::Values("gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"), \
      target_name)

}  // namespace sglk::sim::test
