// Counts what one launch executes, and finds its longest chain of dependent steps. It predicts no time.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>

#include "tools/simulator/cost/traits.h"
#include "tools/simulator/machine/dispatch.h"
#include "tools/simulator/machine/wave.h"

namespace sglk::sim {

class Meter {
 public:
  explicit Meter(const Dispatch& dispatch);

  void start_workgroup(std::span<const Wave> waves);

  // Runs the instruction too.
  void execute(Wave& wave, const Instruction& instruction);

  const SglkSimCost& cost() const { return cost_; }

 private:
  // An access in flight is the chain up to its completion. A wait makes the wave's own at least as long.
  struct WaveState {
    SglkSimChain chain{};
    std::deque<SglkSimChain> vector_accesses;
    std::deque<SglkSimChain> lds_accesses;
    SglkSimChain scalar_loads{};
    std::map<u64, SglkSimChain> scalar_lines;  // when each arrives in the scalar cache, which starts empty
    std::map<const Instruction*, SglkSimChain> polls;  // at the first try of each
    bool is_at_barrier = false;
    bool has_slept = false;
  };

  const Traits& traits(const Instruction& instruction);
  void count(Wave& wave, const Instruction& instruction, const Traits& traits, WaveState& state);
  void count_scalar_load(const Wave& wave, const Instruction& instruction, WaveState& state) const;
  void count_vector_access(Wave& wave, const Instruction& instruction, SglkSimUnit unit, WaveState& state);
  void count_banks(Wave& wave, const Instruction& instruction, i64 offset);

  const Dispatch& dispatch_;
  const Architecture& architecture_;
  SglkSimCost cost_{};
  std::unordered_map<const Instruction*, Traits> traits_;
  std::unordered_map<u64, SglkSimChain> messages_;  // by line: the last atomic operation on it
  std::unordered_map<const Wave*, WaveState> waves_;
  std::unordered_map<const SharedState*, std::array<SglkSimChain, 2>> arrivals_;  // at alternate barriers
};

}  // namespace sglk::sim
