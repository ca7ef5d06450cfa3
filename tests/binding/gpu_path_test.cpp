// The path that GPU tensors take, with the simulator for the HIP runtime and a mock for PyTorch.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

#include "kernel_sources/activation/activation_args.h"
#include "runtime/device/gpus.h"
#include "runtime/jit/cache_layers.h"
#include "runtime/operator/call.h"
#include "runtime/support/library_search.h"
#include "tests/support/temporary_folder.h"
#include "tools/simulator/hooks.h"

extern "C" uintptr_t mock_first_stream;
extern "C" int hipGetDevice(int* device);

namespace sglk {
namespace {

class GpuPath : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    cache_dir = new_temporary_folder();
    ::setenv("SGLK_CACHE_DIR", cache_dir.c_str(), 1);
    ::setenv("SGLK_HIP_LIBRARY", SharedLibrary::find_loaded("libsglk_simulator.so")->path().c_str(), 1);
    ASSERT_EQ(sglkSimConfigure(find_rocm_compiler().comgr.c_str(), "gfx942,gfx1100"), 0);
  }

  static void TearDownTestSuite() { std::filesystem::remove_all(cache_dir); }

  // Returns what the simulator saw, having checked the result.
  static SglkSimLaunch run_on(int index) {
    alignas(kPackBytes) const std::array<float, 4> input{100, 200, 0, -200};
    alignas(kPackBytes) std::array<float, 4> out{1, 1, 1, 1};
    const ActivationArgs args{.out = out.data(),
                              .input = input.data(),
                              .grid = {.rows = 1, .block_threads = kRowThreads, .lanes = Divisor(1)}};
    Call::run("test", [&](Call& call) {
      call.expect_place("input", {.kind = Place::kGpu, .index = index});
      call.launch(find_variant("activate.f32.gelu_quick"), {.blocks = 1}, &args);
    });
    EXPECT_EQ(out, (std::array<float, 4>{100, 200, 0, 0}));
    SglkSimLaunch launch{};
    sglkSimLastLaunch(&launch);
    return launch;
  }

  static inline std::filesystem::path cache_dir;
};

TEST_F(GpuPath, UnlikeDevicesEachGetTheirOwnCodeObject) {
  EXPECT_EQ(run_on(0).device, 0);
  EXPECT_EQ(run_on(1).device, 1);
  EXPECT_EQ(gpu(0).target().fp8, Fp8Format::kFnuz);
  EXPECT_EQ(gpu(1).target().wave_size, 32);
  std::multiset<std::string> labels;
  for (const cache::StoredFile& file : store_at(cache_dir).files()) labels.insert(file.label);
  EXPECT_EQ(labels, (std::multiset<std::string>{"gfx1100.activate.f32.gelu_quick",
                                                "gfx942.activate.f32.gelu_quick"}));
}

TEST_F(GpuPath, TheLaunchGoesToPyTorchsCurrentStreamForTheTensorsDevice) {
  for (const uintptr_t first : {0x1000, 0x2000}) {
    mock_first_stream = first;
    EXPECT_EQ(run_on(0).stream, reinterpret_cast<void*>(first));
    EXPECT_EQ(run_on(1).stream, reinterpret_cast<void*>(first + 1));
  }
}

TEST_F(GpuPath, ACallLeavesTheCurrentDeviceAsItWas) {
  run_on(1);
  int current = -1;
  hipGetDevice(&current);
  EXPECT_EQ(current, 0);
}

TEST_F(GpuPath, TensorsOnTwoDevicesAndADeviceThatIsNotThereAreRefused) {
  const auto on_both = [](Call& call) {
    call.expect_place("input", {.kind = Place::kGpu, .index = 0});
    call.expect_place("out", {.kind = Place::kGpu, .index = 1});
  };
  EXPECT_THROW(Call::run("test", on_both), std::runtime_error);
  EXPECT_THROW(gpu(2), std::runtime_error);
}

}  // namespace
}  // namespace sglk
