#include "runtime/ops/allreduce/custom.h"

#include <algorithm>
#include <array>

#include "runtime/ops/allreduce/kernels.h"

namespace sglk {
namespace {

constexpr std::array kDTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16};

constexpr int64_t kMaxTableBytes = 64 << 20;
constexpr uint64_t kEagerToken = uint64_t{1} << 63;

int64_t world_size(const std::vector<std::string>& handles) {
  const int64_t size = std::ssize(handles);
  require(size > 0 && size % 2 == 0 && size <= kMaxRanks, "there are ", size,
          " handles, expected a world size of 2, 4, 6 or 8");
  return size;
}

}  // namespace

CustomCommunicator::CustomCommunicator(Call& call, const Tensor& meta, const Tensor& rank_data,
                                       const std::vector<std::string>& handles,
                                       const std::vector<int64_t>& offsets, int64_t rank,
                                       bool fully_connected)
    : Communicator(call, rank, world_size(handles)),
      reads_peers_(fully_connected),
      table_entries_(std::min<int64_t>(rank_data.bytes(), kMaxTableBytes) / sizeof(RankAddresses)) {
  call.expect("meta", meta).contiguous();
  call.expect("rank_data", rank_data);
  require(meta.bytes() >= kSmallestRegionBytes, "meta has ", meta.bytes(),
          " bytes, expected at least meta_size() = ", kSmallestRegionBytes);
  auto memory = UncachedMemory::find(meta.data, meta.bytes());
  require(memory != nullptr, "meta is ordinary memory, expected a tensor from allocate_meta_buffer");

  const std::vector<MemoryHandle> regions = parse_handles(handles, offsets, ranks());
  load_all_reduce_kernels(call.device(), kDTypes, std::array{kUnquantized});
  // A graph that is replayed before its registration finds zeros, and uses the mailboxes.
  const int64_t table_bytes = table_entries_ * sizeof(RankAddresses);
  if (table_bytes != 0) table_ = UncachedMemory::allocate(call, table_bytes, table_bytes);
  connect(call, std::move(memory), meta.data, regions);
}

void CustomCommunicator::register_buffer(Call& call, const Tensor& buffer,
                                         const std::vector<std::string>& handles,
                                         const std::vector<int64_t>& offsets) {
  call.expect("t", buffer);
  expect_dense("t", buffer);
  const std::vector<MemoryHandle> parsed = parse_handles(handles, offsets, ranks());
  expect_own(parsed[rank()], buffer.data, rank());
  buffers_.add(call, buffer, parsed, reads_peers_);
}

void CustomCommunicator::reduce_registered(Call& call, const Tensor& inp, const Tensor& out) {
  call.expect("inp", inp).floating();
  expect_message(call, inp, out);
  if (inp.elements() == 0) return;

  if (call.device().driver().is_capturing(call.device().ordinal(), call.stream())) {
    const size_t entry = filled_entries_ + captured_.size();
    require(entry < table_entries_, "rank_data is full: it has room for ", table_entries_,
            " captured calls, at ", sizeof(RankAddresses), " bytes each");
    launch(call, inp, out,
           {.table = reinterpret_cast<RankAddresses*>(table_->data()),
            .token = entry,
            .table_rows = table_entries_});
    captured_.push_back({inp.data, inp.bytes()});
    return;
  }
  buffers_.expect("inp", inp);
  const RegisteredBuffers::Peers* peers = buffers_.peers_for_launch(call, inp);
  launch(call, inp, out,
         peers ? Options{.inputs = peers->addresses, .token = peers->identity | kEagerToken} : Options{});
}

// The kernel sends `inp` straight to the mailboxes, which saves a copy to `reg_buffer` and its launch.
void CustomCommunicator::reduce_unregistered(Call& call, const Tensor& inp, const Tensor& reg_buffer,
                                             const Tensor& out) {
  call.expect("inp", inp).floating();
  call.expect("reg_buffer", reg_buffer);
  expect_message(call, inp, out);
  if (inp.elements() == 0) return;
  require(inp.bytes() <= reg_buffer.bytes(), "inp has ", inp.bytes(),
          " bytes, expected at most reg_buffer's ", reg_buffer.bytes());
  buffers_.expect("reg_buffer", reg_buffer);
  launch(call, inp, out, {});
}

std::vector<std::string> CustomCommunicator::export_captured(Call& call) const {
  Exporter exporter(call.device());
  std::vector<std::string> handles;
  handles.reserve(captured_.size());
  for (const auto& [data, bytes] : captured_) handles.push_back(exporter.handle_of(data, bytes));
  return handles;
}

void CustomCommunicator::register_captured(Call& call, const std::vector<std::string>& handles,
                                           const std::vector<std::vector<int64_t>>& offsets) {
  expect_one_per_rank(handles.size(), offsets.size(), ranks());
  const size_t count = captured_.size();
  for (size_t peer = 0; peer < ranks(); ++peer) {
    require(handles[peer].size() == count * kHandleLength && offsets[peer].size() == count, "rank ", peer,
            " has ", handles[peer].size(), " bytes of handles and ", offsets[peer].size(),
            " offsets, expected ", count * kHandleLength, " and ", count,
            " for the calls that this rank captured");
  }
  if (count == 0) return;
  expect_no_capture(call);

  std::vector<RankAddresses> entries(count);
  for (size_t peer = 0; peer < ranks(); ++peer) {
    for (size_t i = 0; i < count; ++i) {
      const std::string_view text = std::string_view(handles[peer]).substr(i * kHandleLength, kHandleLength);
      const MemoryHandle handle = parse_handle(text, offsets[peer][i], peer);
      if (peer == rank()) expect_own(handle, captured_[i].data, peer);
      if (maps_captured_inputs_) entries[i].of[peer] = captured_memory_.try_map(call.device(), handle);
      maps_captured_inputs_ = entries[i].of[peer] != nullptr;
    }
  }
  // A peer may pair any of its calls with any of ours, so this rank offers direct reads for all or for none.
  if (maps_captured_inputs_) {
    copy_now(call, {.to = table_->data() + filled_entries_ * sizeof(RankAddresses),
                    .from = entries.data(),
                    .row_bytes = count * sizeof(RankAddresses),
                    .rows = 1});
  } else {
    zero_now(call, table_->data(), table_->bytes());
  }
  filled_entries_ += count;
  captured_.clear();
}

}  // namespace sglk
