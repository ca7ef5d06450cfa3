#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/ops/allreduce/communicator.h"

namespace sglk {

// The all-reduce that may quantize. It owns its memory, and needs no registration.
class QuickCommunicator final : public Communicator {
 public:
  static constexpr const char* kMadeBy = "init_custom_qr";
  static constexpr int64_t kDefaultMostBytes = int64_t{1} << 31;

  QuickCommunicator(Call& call, int64_t rank, int64_t ranks, std::optional<int64_t> max_bytes);

  std::string handle(Call& call) const;
  void open(Call& call, const std::vector<std::string>& handles);
  void reduce(Call& call, const Tensor& inp, const Tensor& out, int64_t level) const;

 private:
  int64_t most_bytes_;
  std::shared_ptr<UncachedMemory> region_;
};

}  // namespace sglk
