#include "tools/simulator/cost/meter.h"

#include <algorithm>
#include <bit>
#include <set>

#include "tools/simulator/code/program.h"
#include "tools/simulator/isa/addressing.h"

namespace sglk::sim {
namespace {

constexpr u64 kScalarLineBytes = 64, kLineBytes = 128, kLdsBytesPerCycle = 128;

// Rough cycles. They only decide which of two chains is the longer.
u64 length_of(const SglkSimChain& chain) {
  return 500 * chain.memory_trips + 300 * chain.cold_scalar_rounds + 40 * chain.warm_scalar_rounds +
         64 * chain.lds_trips + 4 * chain.issue_slots;
}

// Waves pass the same barriers, so those do not come from the longer chain.
void extend(SglkSimChain& chain, const SglkSimChain& other) {
  const u64 barriers = std::max(chain.barriers, other.barriers);
  if (length_of(other) > length_of(chain)) chain = other;
  chain.barriers = barriers;
}

SglkSimChain with_one_more(SglkSimChain chain, uint64_t SglkSimChain::* step) {
  ++(chain.*step);
  return chain;
}

void wait_for(std::deque<SglkSimChain>& in_flight, std::optional<u32> left, SglkSimChain& chain) {
  for (; left && in_flight.size() > *left; in_flight.pop_front()) extend(chain, in_flight.front());
}

// By registers, wave slots and LDS. On RDNA the unit is a workgroup processor, as HIP counts them.
u32 workgroups_per_unit(const Dispatch& dispatch, u32 waves) {
  constexpr u32 kSimds = 4;
  const Architecture& gpu = *dispatch.kernel().architecture;
  const u32 granule = gpu.vector_registers / 64,
            used = std::max(dispatch.kernel().metadata.vector_registers, 1U);
  const u32 per_simd =
      std::min(gpu.is_cdna() ? 8U : 16U, gpu.vector_registers / ((used + granule - 1) / granule * granule));
  return std::min(kSimds * per_simd / waves,
                  gpu.unit_lds_bytes() / std::max(dispatch.packet().lds_bytes, 1U));
}

}  // namespace

Meter::Meter(const Dispatch& dispatch) : dispatch_(dispatch), architecture_(*dispatch.kernel().architecture) {
  const u32 waves = (dispatch.workgroup_size() + architecture_.wave_size() - 1) / architecture_.wave_size();
  cost_.kernel = dispatch.kernel().metadata.name.c_str();
  cost_.workgroups = dispatch.workgroup_count();
  cost_.waves = cost_.workgroups * waves;
  cost_.workgroups_per_cu = workgroups_per_unit(dispatch, waves);
}

void Meter::start_workgroup(std::span<const Wave> waves) {
  for (const Wave& wave : waves) waves_[&wave] = {};
  arrivals_[waves.front().shared] = {};
}

void Meter::execute(Wave& wave, const Instruction& instruction) {
  WaveState& state = waves_[&wave];
  if (state.is_at_barrier) extend(state.chain, arrivals_[wave.shared][wave.barrier_round % 2]);
  state.is_at_barrier = false;
  if (!instruction.continues_line) count(wave, instruction, traits(instruction), state);

  const u64 round = wave.barrier_round;
  instruction.execute(wave, instruction);
  if (wave.barrier_round != round) extend(arrivals_[wave.shared][wave.barrier_round % 2], state.chain);
  state.has_slept |= wave.state == Wave::State::kSleeping;
  if (wave.state == Wave::State::kEnded) extend(cost_.chain, state.chain);
}

const Traits& Meter::traits(const Instruction& instruction) {
  const auto [entry, is_new] = traits_.try_emplace(&instruction);
  if (is_new) entry->second = traits_of(dispatch_.kernel().program->text_of(instruction), architecture_);
  return entry->second;
}

void Meter::count(Wave& wave, const Instruction& instruction, const Traits& traits, WaveState& state) {
  state.chain.issue_slots += traits.issue_slots;
  if (!traits.unit) return;
  ++cost_.instructions[*traits.unit];
  switch (*traits.unit) {
    case kSglkSimScalarLoad:
      count_scalar_load(wave, instruction, state);
      break;
    case kSglkSimLoad:
    case kSglkSimStore:
    case kSglkSimAtomic:
      count_vector_access(wave, instruction, *traits.unit, state);
      break;
    case kSglkSimLds:
      state.lds_accesses.push_back(with_one_more(state.chain, &SglkSimChain::lds_trips));
      if (instruction.locate) count_banks(wave, instruction, instruction.immediate);
      if (instruction.has_two_addresses) count_banks(wave, instruction, instruction.second_offset);
      break;
    case kSglkSimWait:
      wait_for(state.vector_accesses, traits.vector_left, state.chain);
      wait_for(state.lds_accesses, traits.lds_left, state.chain);
      if (traits.waits_for_scalars) extend(state.chain, state.scalar_loads);
      break;
    case kSglkSimBarrier:
      ++state.chain.barriers;
      state.is_at_barrier = true;
      break;
    default:
      break;
  }
}

void Meter::count_scalar_load(const Wave& wave, const Instruction& instruction, WaveState& state) const {
  const Operand& offset = instruction.sources[kAddress];
  u64 address = wave.read64(instruction.sources[kBase]) + instruction.immediate + wave.read32(offset);
  // On a GPU the arguments start a line.
  const u64 in_arguments = address - reinterpret_cast<u64>(dispatch_.arguments());
  if (in_arguments < dispatch_.argument_bytes()) address = in_arguments;

  extend(state.scalar_loads, with_one_more(state.chain, &SglkSimChain::warm_scalar_rounds));
  const SglkSimChain if_cold = with_one_more(state.chain, &SglkSimChain::cold_scalar_rounds);
  const u64 last = address + sizeof(u32) * instruction.result.registers - 1;
  for (u64 line = address / kScalarLineBytes; line <= last / kScalarLineBytes; ++line)
    extend(state.scalar_loads, state.scalar_lines.try_emplace(line, if_cold).first->second);
}

void Meter::count_vector_access(Wave& wave, const Instruction& instruction, SglkSimUnit unit,
                                WaveState& state) {
  LanePointers addresses;
  instruction.locate(wave, instruction, instruction.immediate, addresses);
  std::array<u64, kMaxLanes> lines{};
  auto* end = lines.begin();
  for_each_lane(wave.exec(), [&](int lane) { *end++ = reinterpret_cast<u64>(addresses[lane]) / kLineBytes; });
  std::sort(lines.begin(), end);
  const std::span<const u64> touched(lines.begin(), std::unique(lines.begin(), end));
  cost_.memory_lines += touched.size();

  // How often a wave polls in vain depends on the schedule. Only its last try counts, and that follows the
  // atomic operation that it was waiting for.
  const bool may_poll = instruction.result && (instruction.bypasses_cache || unit == kSglkSimAtomic);
  if (may_poll) {
    const auto [first_try, is_first] = state.polls.try_emplace(&instruction, state.chain);
    if (!is_first && state.has_slept) state.chain = first_try->second;
    state.has_slept = false;
  }
  SglkSimChain done = state.chain;
  if (may_poll && unit == kSglkSimLoad) {
    for (const u64 line : touched) extend(done, messages_[line]);
  }
  done.memory_trips += !touched.empty();
  if (unit == kSglkSimAtomic) {
    for (const u64 line : touched) extend(messages_[line], done);
  }
  if (instruction.result || architecture_.is_cdna())
    state.vector_accesses.push_back(done);  // CDNA counts stores too
}

// The lanes of one cycle conflict on different words of a bank, and in an atomic operation on the same word
// too.
void Meter::count_banks(Wave& wave, const Instruction& instruction, i64 offset) {
  constexpr u32 kMaxBanks = 64;
  const u32 banks = architecture_.family == Family::kCdna4 ? kMaxBanks : 32;
  const u32 words = std::max(1, instruction.access_bytes / 4);
  const int lanes_at_once = static_cast<int>(kLdsBytesPerCycle / sizeof(u32) / std::bit_ceil(words));
  LanePointers addresses;
  instruction.locate(wave, instruction, offset, addresses);
  for (int first = 0; first < wave.lanes; first += lanes_at_once) {
    std::set<u64> seen;
    std::array<u32, kMaxBanks> requests{};
    for_each_lane(wave.exec() & low_bits<u64>(lanes_at_once) << first, [&](int lane) {
      const u64 word = reinterpret_cast<u64>(addresses[lane]) / sizeof(u32);
      if (!seen.insert(word).second && instruction.access != kAtomic) return;
      for (u32 i = 0; i < words; ++i) ++requests[(word + i) % banks];
    });
    cost_.lds_conflict_cycles += std::max(std::ranges::max(requests), 1U) - 1;
  }
}

}  // namespace sglk::sim
