#include "runtime/ops/allreduce/quick.h"

#include <array>

#include "runtime/ops/allreduce/kernels.h"

namespace sglk {
namespace {

constexpr std::array kDTypes{DType::kFloat16, DType::kBFloat16};
constexpr std::array kCodeBitsOfLevel{kUnquantized, 8, 6, 4};

int64_t world_size(int64_t size) {
  require(size == 2 || size == 4 || size == 8, "world_size is ", size, ", expected 2, 4 or 8");
  return size;
}

}  // namespace

QuickCommunicator::QuickCommunicator(Call& call, int64_t rank, int64_t ranks,
                                     std::optional<int64_t> max_bytes)
    : Communicator(call, rank, world_size(ranks)),
      most_bytes_(max_bytes > 0 ? *max_bytes : kDefaultMostBytes) {
  load_all_reduce_kernels(call.device(), kDTypes, kCodeBitsOfLevel);
  region_ = UncachedMemory::allocate(call, useful_region_bytes(call.device().compute_units(), most_bytes_),
                                     sizeof(Control));
}

std::string QuickCommunicator::handle(Call& call) const {
  return Exporter(call.device()).handle_of(region_->data(), region_->bytes());
}

void QuickCommunicator::open(Call& call, const std::vector<std::string>& handles) {
  require(!is_connected(), "this communicator has opened its handles already");
  connect(call, region_, region_->data(), parse_handles(handles, std::vector<int64_t>(ranks()), ranks()));
}

void QuickCommunicator::reduce(Call& call, const Tensor& inp, const Tensor& out, int64_t level) const {
  require(is_connected(), "the communicator has no peers yet; call qr_open_handles first");
  require(level >= 0 && level < std::ssize(kCodeBitsOfLevel), "quant_level is ", level,
          ", expected 0 (FP), 1 (INT8), 2 (INT6) or 3 (INT4)");
  call.expect("inp", inp).of({DType::kFloat16, DType::kBFloat16});
  expect_message(call, inp, out);
  require(inp.bytes() <= most_bytes_, "inp has ", inp.bytes(), " bytes, expected at most the communicator's ",
          most_bytes_);
  if (inp.elements() != 0) launch(call, inp, out, {.code_bits = kCodeBitsOfLevel[level], .saturates = true});
}

}  // namespace sglk
