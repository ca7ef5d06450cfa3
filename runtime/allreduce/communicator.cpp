#include "runtime/allreduce/communicator.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "runtime/allreduce/kernels.h"

namespace sglk {
namespace {

constexpr float kLargestF16 = 65504;

// Flags carry its low bits, so every part must reach those.
uint32_t signature_of(std::initializer_list<uint64_t> parts) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (const uint64_t part : parts) {
    hash = (hash ^ part) * kGoldenRatio;
    hash ^= hash >> 32;
  }
  return static_cast<uint32_t>(hash);
}

bool is_dense(const Tensor& tensor) {
  if (tensor.is_contiguous()) return true;
  // From stride 1 up, each axis must start where the one before it ends.
  for (int64_t covered = 1; covered < tensor.elements();) {
    int axis = 0;
    while (axis < tensor.rank() && tensor.stride(axis) != covered) ++axis;
    if (axis == tensor.rank()) return false;
    covered *= tensor.size(axis);
  }
  return true;
}

// Only tensors of one shape can be told to differ.
bool are_laid_out_alike(const Tensor& a, const Tensor& b) {
  if (a.elements() == 0 || !std::ranges::equal(a.sizes, b.sizes)) return true;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

}  // namespace

void expect_dense(const char* name, const Tensor& tensor) {
  if (is_dense(tensor)) return;
  fail(name, " is [", join(tensor.sizes, ", "), "] with strides [", join(tensor.strides, ", "),
       "], expected a contiguous tensor or a permutation of one");
}

Communicator::Communicator(Call& call, int64_t rank, int64_t ranks)
    : place_(call.place()), device_(call.device()), rank_(rank), ranks_(ranks) {
  require(rank >= 0 && rank < ranks, "rank is ", rank, ", expected 0 to ", ranks - 1);
  expect_no_capture(call);
  alarm_.emplace(device_, rank);
}

std::unique_lock<std::mutex> Communicator::enter(Call& call) {
  call.expect_place("the communicator", place_);
  require(&call.device() == &device_, "SGLK_SIMULATE has changed since the communicator was made");
  alarm_->expect_silent();
  return std::unique_lock(mutex_);
}

void Communicator::connect(Call& call, std::shared_ptr<UncachedMemory> memory, const void* own,
                           const std::vector<MemoryHandle>& regions) {
  expect_own(regions[rank_], own, rank_);
  for (size_t rank = 0; rank < ranks_; ++rank) {
    const MemoryHandle& region = regions[rank];
    require(region.bytes >= kSmallestRegionBytes && region.offset % alignof(Control) == 0, "rank ", rank,
            "'s handle denotes ", region.bytes, " bytes at offset ", region.offset, ", expected at least ",
            kSmallestRegionBytes, " at a multiple of ", alignof(Control));
    for (size_t earlier = 0; earlier < rank; ++earlier) {
      require(regions[earlier].process != region.process || regions[earlier].address() != region.address(),
              "ranks ", earlier, " and ", rank, " have the same handle, expected each rank's own");
    }
  }

  PeerMemory mapped;
  const RegionLayout layout =
      lay_out_region(ranks_, std::ranges::min(regions, {}, &MemoryHandle::compute_units).compute_units,
                     std::ranges::min(regions, {}, &MemoryHandle::bytes).bytes);
  fabric_ = {.own = reinterpret_cast<Control*>(regions[rank_].address()),
             .alarm = alarm_->device_address(),
             .timeout_ticks = alarm_->timeout_ticks(),
             .rank = static_cast<u32>(rank_),
             .ranks = static_cast<u32>(ranks_),
             .mailbox_bytes = static_cast<u32>(layout.mailbox_bytes)};
  for (size_t rank = 0; rank < ranks_; ++rank)
    fabric_.regions.of[rank] = mapped.map(call.device(), regions[rank]);
  memory_ = std::move(memory);
  peer_regions_ = std::move(mapped);
  layout_ = layout;
}

void Communicator::start_sequence_at(Call& call, uint32_t sequence) {
  require(is_connected(), "the communicator has no peers yet");
  const std::vector<u32> sequences(kMostChannels, sequence);
  copy_now(call, {.to = &fabric_.own->channels[0].sequence,
                  .to_pitch = sizeof(ChannelState),
                  .from = sequences.data(),
                  .from_pitch = sizeof(u32),
                  .row_bytes = sizeof(u32),
                  .rows = sequences.size()});
}

void Communicator::expect_message(Call& call, const Tensor& inp, const Tensor& out) const {
  call.expect("out", out).of(inp.dtype).elements(inp.elements());
  expect_dense("inp", inp);
  expect_dense("out", out);
  if (!are_laid_out_alike(inp, out)) {
    fail("out has strides [", join(out.strides, ", "), "], expected [", join(inp.strides, ", "),
         "] like inp");
  }
  require(inp.bytes() % kPackBytes == 0, "inp has ", inp.bytes(), " bytes, expected a multiple of ",
          kPackBytes);
  const int64_t distance =
      std::abs(reinterpret_cast<intptr_t>(out.data) - reinterpret_cast<intptr_t>(inp.data));
  require(distance == 0 || distance >= inp.bytes(), "out overlaps part of inp, expected separate memory");
}

void Communicator::launch(Call& call, const Tensor& inp, const Tensor& out, const Options& options) const {
  const Split split = split_message(*layout_, inp.bytes(), options.code_bits);
  const uint32_t signature =
      signature_of({static_cast<uint64_t>(inp.bytes()), static_cast<uint64_t>(inp.dtype),
                    static_cast<uint64_t>(options.code_bits), split.one_stage ? 0 : options.inputs_identity});
  all_reduce_kernel(split.one_stage, inp.dtype, options.code_bits)
      .launch(call, {.blocks = split.channels},
              {.fabric = fabric_,
               .input = inp.as<char>(),
               .out = out.as<char>(),
               .bytes = inp.bytes(),
               .inputs = options.inputs,
               .table_entry = options.table_entry,
               .signature = signature,
               .channels = static_cast<u32>(split.channels),
               .rows = static_cast<u32>(split.rows),
               .tile_rows = static_cast<u32>(split.tile_rows),
               .peers = Divisor(ranks_ - 1),
               .largest_f16 = options.saturates ? kLargestF16 : std::numeric_limits<float>::infinity()});
}

}  // namespace sglk
