#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "tests/simulator/harness.h"

namespace sglk::sim::test {
namespace {

constexpr unsigned kLazyPeerAccess = 1;
constexpr size_t kBytes = 8192;

using Ipc = OnGfx942;

// Runs `body` in a child process, which reports through its exit status whether its expectations held.
class Peer {
 public:
  explicit Peer(const std::function<void()>& body) {
    std::fflush(stdout);
    process_ = fork();
    if (process_ != 0) return;
    alarm(60);
    EXPECT_NO_THROW(body());
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }

  bool succeeded() const {
    int status = -1;
    waitpid(process_, &status, 0);
    return status == 0;
  }

 private:
  pid_t process_;
};

HipIpcHandle exported(void* memory) {
  HipIpcHandle handle{};
  check(hipIpcGetMemHandle(&handle, memory));
  return handle;
}

// Kernels in two processes count in step through the first two words of `base`.
void expect_shared(u32* base) {
  const Kernel kernel("launches.hip", "keep_step", "gfx942");
  base[0] = base[1] = 0;
  const HipIpcHandle handle = exported(base + 1500);
  const Peer peer([&] {
    const size_t live = sglkSimLiveResources();
    void* opened = nullptr;
    check(hipIpcOpenMemHandle(&opened, handle, kLazyPeerAccess));
    EXPECT_NE(opened, base);
    EXPECT_EQ(sglkSimLiveResources(), live + 1);
    kernel.run(flat(1, 1), {static_cast<u32*>(opened) + 1, opened, 100});
    check(hipIpcCloseMemHandle(opened));
    EXPECT_EQ(sglkSimLiveResources(), live);
  });
  kernel.run(flat(1, 1), {base, base + 1, 100});
  EXPECT_TRUE(peer.succeeded());
  EXPECT_EQ(base[1], 100U);
}

TEST_F(Ipc, KernelsOfTwoProcessesMeetInDeviceMemory) {
  void* memory = nullptr;
  check(hipMalloc(&memory, kBytes));
  expect_shared(static_cast<u32*>(memory));
  check(hipFree(memory));
}

// PyTorch keeps either the descriptor or the name of a shared tensor's file.
TEST_F(Ipc, SharedMemoryMappedByOthersCanBeExported) {
  const std::string name = "/sglk-test-" + std::to_string(getpid());
  for (const bool keeps_descriptor : {true, false}) {
    const int file = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
    ASSERT_EQ(ftruncate(file, kBytes), 0);
    auto* memory = static_cast<u32*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    keeps_descriptor ? shm_unlink(name.c_str()) : close(file);

    void* base = nullptr;
    size_t bytes = 0;
    EXPECT_EQ(hipMemGetAddressRange(&base, &bytes, memory + 1500), 0);
    EXPECT_EQ(base, memory);
    EXPECT_EQ(bytes, kBytes);
    expect_shared(memory);

    keeps_descriptor ? close(file) : shm_unlink(name.c_str());
    munmap(memory, kBytes);
  }
}

TEST_F(Ipc, PrivateMemoryCannotBeExported) {
  Words words(4);
  HipIpcHandle handle{};
  EXPECT_TRUE(fails(hipIpcGetMemHandle(&handle, words.data()), kInvalidValue, {"share_memory_()"}));
  EXPECT_TRUE(fails(hipMemGetAddressRange(nullptr, nullptr, words.data()), kInvalidValue));
}

TEST_F(Ipc, OpeningNeedsAnotherProcessTheFlagAndLiveMemory) {
  void* memory = nullptr;
  void* opened = nullptr;
  check(hipMalloc(&memory, kBytes));
  const HipIpcHandle handle = exported(memory);
  EXPECT_TRUE(fails(hipIpcOpenMemHandle(&opened, handle, kLazyPeerAccess), kInvalidContext));
  EXPECT_TRUE(fails(hipIpcOpenMemHandle(&opened, {}, kLazyPeerAccess), kInvalidValue));
  EXPECT_TRUE(fails(hipIpcCloseMemHandle(memory), kInvalidValue));
  EXPECT_TRUE(
      Peer([&] { EXPECT_TRUE(fails(hipIpcOpenMemHandle(&opened, handle, 0), kInvalidValue)); }).succeeded());
  check(hipFree(memory));
  EXPECT_TRUE(Peer([&] {
                EXPECT_TRUE(fails(hipIpcOpenMemHandle(&opened, handle, kLazyPeerAccess), kInvalidHandle));
              }).succeeded());
}

}  // namespace
}  // namespace sglk::sim::test
