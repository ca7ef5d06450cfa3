// The state that instructions act on.
#pragma once

#include <array>
#include <span>

#include "tools/simulator/isa/instruction.h"
#include "tools/simulator/machine/address_space.h"

namespace sglk::sim {

class Program;

// Waves that have ended no longer count, as on hardware.
class Barrier {
 public:
  explicit Barrier(u32 waves = 0) : members_(waves) {}

  // Returns the round that the caller has joined.
  u64 arrive() {
    const u64 joined = round_;
    ++arrived_;
    release_if_complete();
    return joined;
  }

  void leave() {
    --members_;
    release_if_complete();
  }

  bool has_released(u64 round) const { return round < round_; }
  u32 members() const { return members_; }

 private:
  void release_if_complete() {
    if (arrived_ < members_) return;
    arrived_ = 0;
    ++round_;
  }

  u32 members_;
  u32 arrived_ = 0;
  u64 round_ = 1;
};

// What the waves of a workgroup have in common.
struct SharedState {
  const Program* program = nullptr;
  const AddressSpace* address_space = nullptr;
  std::span<std::byte> lds;
  Barrier barrier;
  u64 global_stores = 0;
};

struct Wave {
  enum class State : u8 { kRunning, kSleeping, kAtBarrier, kEnded };

  const Instruction* next = nullptr;
  int budget = 0;  // instructions left in this turn
  State state = State::kRunning;
  int lanes = 0;
  u64 all_lanes = 0;
  u32* vectors = nullptr;  // a row of `lanes` words for each register
  u32 vector_registers = 0;
  std::array<u32, kScalarSlots> scalars{};
  SharedState* shared = nullptr;
  std::byte* private_memory = nullptr;  // `private_bytes` for each lane
  u32 private_bytes = 0;
  u64 barrier_round = 0;  // the last that it joined
  u64 passed_round = 0;   // the last that it waited for
  std::array<u64, 8> recent_polls{};
  std::array<u32, 4> nowhere{};  // stands in for what is beyond the end of a buffer

  u32* row(u32 index) const { return vectors + size_t{index} * lanes; }

  u32 read32(const Operand& operand) const {
    return operand.kind == Operand::kScalar ? scalars[operand.index] : static_cast<u32>(operand.constant);
  }
  u64 read64(const Operand& operand) const {
    return operand.kind == Operand::kScalar ? pair(operand.index) : operand.constant;
  }

  u64 pair(u32 index) const { return join(scalars[index], scalars[index + 1]); }
  void set_pair(u32 index, u64 value) {
    scalars[index] = value;
    scalars[index + 1] = value >> 32;
  }

  // A lane mask fills one register in wave32 and two in wave64.
  u64 mask(u32 index) const { return pair(index) & all_lanes; }
  void set_mask(u32 index, u64 value) {
    scalars[index] = value;
    if (lanes == kMaxLanes) scalars[index + 1] = value >> 32;
  }
  u64 exec() const { return mask(kExec); }

  void end_turn(State reason) {
    state = reason;
    budget = 0;
  }

  // An instruction that twice reads the same value from the same place is waiting for someone else.
  void note_poll(const Instruction& instruction, const void* address, u32 value) {
    u64& previous =
        recent_polls[reinterpret_cast<u64>(&instruction) / sizeof instruction % recent_polls.size()];
    const u64 seen = reinterpret_cast<u64>(address) ^ u64 { value } << 32;
    if (previous == seen) end_turn(State::kSleeping);
    previous = seen;
  }

  // After a vector instruction has read into its result. The first active lane speaks for the wave.
  void note_read(const Instruction& instruction, const LanePointers& from) {
    if (!instruction.bypasses_cache || exec() == 0) return;
    const int lane = std::countr_zero(exec());
    note_poll(instruction, from[lane], row(instruction.result.index)[lane]);
  }
};

template <class Visit>
void for_each_lane(u64 mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

}  // namespace sglk::sim
