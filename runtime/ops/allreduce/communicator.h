#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/device/watched_word.h"
#include "runtime/ops/allreduce/peer_memory.h"
#include "runtime/ops/allreduce/plan.h"
#include "runtime/ops/allreduce/uncached_memory.h"

namespace sglk {

// One rank's end of a group of GPUs: what the custom and the quick all-reduce have in common.
class Communicator {
 public:
  static constexpr const char* kMadeBy = "init_custom_ar or init_custom_qr";

  Communicator(const Communicator&) = delete;
  virtual ~Communicator() = default;

  // Puts the call on this communicator's device, and keeps other threads out until the lock is dropped.
  // Fails if any earlier all-reduce has.
  std::unique_lock<std::mutex> enter(Call& call);

  // Lets tests begin near wrap-around. Every rank does the same, before its first all-reduce.
  void start_sequence_at(Call& call, uint32_t sequence);

 protected:
  struct Options {
    int code_bits = kUnquantized;
    bool saturates = false;

    // As in AllReduceArgs.
    RankAddresses inputs{};
    const RankAddresses* table = nullptr;
    uint64_t token = 0;
    size_t table_rows = 0;
  };

  Communicator(Call& call, int64_t rank, int64_t ranks);

  size_t rank() const { return rank_; }
  size_t ranks() const { return ranks_; }
  bool is_connected() const { return layout_.has_value(); }

  // `regions` has every rank's, this one's being `own`, which lies in `memory`.
  void connect(Call& call, std::shared_ptr<UncachedMemory> memory, const void* own,
               const std::vector<MemoryHandle>& regions);

  // Checks what every all-reduce needs, but for the dtype.
  void expect_message(Call& call, const Tensor& inp, const Tensor& out) const;

  void launch(Call& call, const Tensor& inp, const Tensor& out, const Options& options) const;

  // Freeing the fault_word waits for the GPU. A destructor does it before releasing what a kernel may be
  // using.
  void await_kernels() { fault_word_.reset(); }

 private:
  Place place_;
  Device& device_;
  size_t rank_;
  size_t ranks_;
  std::mutex mutex_;
  std::shared_ptr<UncachedMemory> memory_;
  PeerMemory peer_regions_;
  std::optional<RegionLayout> layout_;
  Topology topology_{};
  double timeout_seconds_;
  std::optional<WatchedWord> fault_word_;  // last, so that it goes first
};

// Fails unless the elements fill one block of memory, in any order of axes.
void expect_dense(const char* name, const Tensor& tensor);

}  // namespace sglk
