#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

constexpr int kMemcpyDefault = 4;

using Hip = OnGfx942;

Kernel add_count(const std::string& target = "gfx942") {
  return {"launches.hip", "add_count", target};
}

struct Properties {
  explicit Properties(int device) { check(hipGetDevicePropertiesR0600(bytes.data(), device)); }

  int at(size_t offset) const {
    int value = 0;
    std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  }
  std::string architecture() const { return &bytes[1160]; }
  int lds_bytes() const { return at(296); }
  int wave_size() const { return at(308); }
  int compute_units() const { return at(388); }

  alignas(8) std::array<char, 1472> bytes{};
};

TEST_F(Hip, DevicesDescribeThemselves) {
  pose_as("gfx950,gfx1201");
  int count = 0;
  check(hipInit(0));
  check(hipGetDeviceCount(&count));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(Properties(0).architecture(), "gfx950:sramecc+:xnack-");
  EXPECT_EQ(Properties(0).lds_bytes(), 160 * 1024);
  EXPECT_EQ(Properties(0).wave_size(), 64);
  EXPECT_EQ(Properties(0).compute_units(), 256);
  EXPECT_EQ(Properties(1).architecture(), "gfx1201");
  EXPECT_EQ(Properties(1).lds_bytes(), 64 * 1024);
  EXPECT_EQ(Properties(1).wave_size(), 32);
  EXPECT_TRUE(fails(hipSetDevice(2), kInvalidDevice));
}

TEST_F(Hip, EveryExecutableTargetRunsAKernel) {
  for (const char* target : {"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102",
                             "gfx1151", "gfx1200", "gfx1201"}) {
    if (!compiler_knows(target)) continue;  // the suites for each family say so
    pose_as(target);
    Words words(300, 1);
    add_count(target).run(flat(3, 100), {words.data(), words.data(), 4});
    EXPECT_EQ(words, Words(300, 5)) << target;
  }
}

TEST_F(Hip, ABadConfigurationIsRefusedAndChangesNothing) {
  EXPECT_TRUE(fails(sglkSimConfigure(comgr_path().c_str(), "gfx1100,gfx1250"), kInvalidValue, {"gfx1250"}));
  EXPECT_TRUE(fails(sglkSimConfigure("/no/such/libamd_comgr.so", "gfx1100"), kNotInitialized, {"/no/such"}));
  EXPECT_EQ(Properties(0).wave_size(), 64);
}

TEST_F(Hip, TheDeviceAndTheLastErrorBelongToTheThread) {
  pose_as("gfx942,gfx942");
  check(hipSetDevice(1));
  EXPECT_EQ(hipSetDevice(5), kInvalidDevice);
  std::thread([] {
    int device = -1;
    EXPECT_EQ(hipGetDevice(&device), 0);
    EXPECT_EQ(device, 0);
    EXPECT_EQ(hipGetLastError(), 0);
    EXPECT_STREQ(hipGetErrorString(kInvalidDevice), "hipErrorInvalidDevice");
  }).join();
  EXPECT_EQ(hipGetLastError(), kInvalidDevice);
  EXPECT_EQ(hipGetLastError(), 0);
}

TEST_F(Hip, CodeForAnotherArchitectureIsRefused) {
  pose_as("gfx942,gfx1100");
  const Kernel kernel = add_count();
  check(hipSetDevice(1));
  void* module = nullptr;
  EXPECT_TRUE(fails(hipModuleLoadData(&module, code_object("launches.hip", "gfx942").data()), kNoBinaryForGpu,
                    {"add_count", "gfx942", "gfx1100"}));
  EXPECT_TRUE(fails(kernel.launch(flat(1, 1), {}), kNoBinaryForGpu, {"add_count"}));
}

TEST_F(Hip, BadModulesAndNamesAreRefused) {
  void* module = nullptr;
  void* function = nullptr;
  EXPECT_TRUE(fails(hipModuleLoadData(&module, "not a code object"), kInvalidImage));
  check(hipModuleLoadData(&module, code_object("launches.hip", "gfx942").data()));
  EXPECT_TRUE(fails(hipModuleGetFunction(&function, module, "absent"), kNotFound, {"absent"}));
  check(hipModuleGetFunction(&function, module, "add_count"));
  EXPECT_TRUE(
      fails(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), kInvalidValue));
}

TEST_F(Hip, LaunchesThatHipWouldRefuseAreRefused) {
  const Kernel kernel("launches.hip", "small_with_lds", "gfx942");
  for (const Shape& shape :
       {flat(0, 64), flat(1, 0), flat(1, 129), flat(1U << 26, 64), Shape{{1, 65537, 1}, {1, 1, 1}}}) {
    EXPECT_TRUE(fails(kernel.launch(shape, {}), kInvalidConfiguration, {"kernel small_with_lds"}));
  }
  EXPECT_EQ(kernel.launch(flat(1, 128, 65536 - 4000), {}), 0);
  EXPECT_TRUE(fails(kernel.launch(flat(1, 128, 65536 - 3999), {}), kInvalidValue, {"65537 bytes of LDS"}));
}

TEST_F(Hip, TheLastLaunchIsReported) {
  SglkSimLaunch before{};
  SglkSimLaunch last{};
  sglkSimLastLaunch(&before);
  check(Kernel("launches.hip", "small_with_lds", "gfx942").launch({{2, 3, 1}, {64, 1, 2}, 96}, {}, &before));
  sglkSimLastLaunch(&last);
  EXPECT_STREQ(last.kernel, "small_with_lds");
  EXPECT_EQ(last.stream, &before);
  EXPECT_EQ((Words{last.grid[0], last.grid[1], last.block[0], last.block[2]}), (Words{2, 3, 64, 2}));
  EXPECT_EQ(last.static_lds_bytes, 4000U);
  EXPECT_EQ(last.dynamic_lds_bytes, 96U);
  EXPECT_EQ(last.launch_count, before.launch_count + 1);
}

TEST_F(Hip, TheLaunchLogNamesEachKernelOnce) {
  const std::string path = testing::TempDir() + "sglk-launches-" + std::to_string(getpid());
  u32 word = 0;
  setenv("SGLK_SIM_LAUNCH_LOG", path.c_str(), 1);
  for (int i = 0; i < 3; ++i) add_count().run(flat(1, 1), {&word, &word});
  unsetenv("SGLK_SIM_LAUNCH_LOG");
  std::string log;
  std::getline(std::ifstream(path), log, '\0');
  std::filesystem::remove(path);
  EXPECT_EQ(log, "gfx942 add_count\n");
}

TEST_F(Hip, ACaptureRecordsWorkForReplay) {
  Words words{1, 0, 9};
  int capturing = 0;
  sglkSimSetCapturing(1);
  check(hipStreamIsCapturing(nullptr, &capturing));
  add_count().run(flat(1, 1), {words.data(), words.data(), 10});
  check(hipMemcpyAsync(&words[1], words.data(), 4, kMemcpyDefault, nullptr));
  check(hipMemsetAsync(&words[2], 0, 4, nullptr));
  sglkSimSetCapturing(0);
  EXPECT_EQ(capturing, 1);
  EXPECT_EQ(words, (Words{1, 0, 9}));
  check(sglkSimReplay());
  check(sglkSimReplay());
  EXPECT_EQ(words, (Words{21, 21, 0}));
}

TEST_F(Hip, DuringACaptureAllocationNeedsTheRelaxedModeAndNothingMayWait) {
  void* memory = nullptr;
  int mode = 2;
  sglkSimSetCapturing(1);
  EXPECT_TRUE(fails(hipMalloc(&memory, 8), kCaptureUnsupported));
  EXPECT_TRUE(fails(hipStreamSynchronize(nullptr), kCaptureUnsupported));
  check(hipThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(hipMalloc(&memory, 8), 0);
  check(hipThreadExchangeStreamCaptureMode(&mode));
  sglkSimSetCapturing(0);
  EXPECT_EQ(hipDeviceSynchronize(), 0);
  EXPECT_EQ(hipFree(memory), 0);
}

TEST_F(Hip, AllocationsStartAsGarbageAndAreCounted) {
  const size_t live = sglkSimLiveResources();
  void* device = nullptr;
  void* host = nullptr;
  check(hipExtMallocWithFlags(&device, 1000, 3));
  check(hipHostMalloc(&host, 64, 0));
  EXPECT_EQ(sglkSimLiveResources(), live + 2);
  EXPECT_NE(*static_cast<u64*>(device), 0U);

  void* base = nullptr;
  size_t bytes = 0;
  check(hipMemGetAddressRange(&base, &bytes, static_cast<char*>(device) + 999));
  EXPECT_EQ(base, device);
  EXPECT_EQ(bytes, 1000U);

  EXPECT_TRUE(fails(hipFree(host), kInvalidValue));
  check(hipHostFree(host));
  check(hipFree(device));
  EXPECT_TRUE(fails(hipFree(device), kInvalidValue));
  EXPECT_EQ(sglkSimLiveResources(), live);
}

TEST_F(Hip, CopiesFollowTheirPitches) {
  std::string text = "........";
  check(hipMemcpy2DAsync(text.data(), 4, "abcdef", 3, 2, 2, kMemcpyDefault, nullptr));
  check(hipMemset(&text[7], '!', 1));
  check(hipMemcpy(&text[2], "z", 1, kMemcpyDefault));
  EXPECT_EQ(text, "abz.de.!");
  EXPECT_NE(hipMemcpy2DAsync(text.data(), 1, "abcdef", 3, 2, 2, kMemcpyDefault, nullptr), 0);
}

TEST_F(Hip, PageableMemoryIsOutOfReachUntilItIsRegistered) {
  Words words(2);
  void* device = nullptr;
  sglkSimMarkPageable(words.data(), 8);
  EXPECT_TRUE(fails(hipHostGetDevicePointer(&device, &words[1], 0), kInvalidValue));
  EXPECT_TRUE(fails(add_count().launch(flat(1, 1), {&words[1], &words[1]}), kIllegalAddress, {"pageable"}));
  check(hipHostRegister(words.data(), 8, 0));
  EXPECT_EQ(add_count().launch(flat(1, 1), {&words[1], &words[1]}), 0);
  check(hipHostUnregister(words.data()));
  EXPECT_NE(hipHostUnregister(words.data()), 0);
  sglkSimForgetHostMemory(words.data());
  check(hipHostGetDevicePointer(&device, &words[1], 0));
  EXPECT_EQ(device, &words[1]);
}

TEST_F(Hip, AliasedMemoryIsReachedOnlyAtItsDeviceAddress) {
  Words words{1, 2};
  void* device = nullptr;
  sglkSimAliasHostMemory(words.data(), 8);
  check(hipHostGetDevicePointer(&device, &words[1], 0));
  EXPECT_NE(device, &words[1]);
  EXPECT_TRUE(fails(add_count().launch(flat(1, 1), {&words[1], device}), kIllegalAddress, {"host address"}));
  add_count().run(flat(1, 1), {device, device, 5});
  check(hipMemcpy(words.data(), device, 4, kMemcpyDefault));
  sglkSimForgetHostMemory(words.data());
  EXPECT_EQ(words, (Words{7, 7}));
  EXPECT_TRUE(fails(add_count().launch(flat(1, 1), {device, device}), kIllegalAddress));
}

}  // namespace
}  // namespace sglk::sim::test
