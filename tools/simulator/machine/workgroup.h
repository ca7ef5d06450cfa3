// The registers and LDS of one workgroup, and the interleaving of its waves.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tools/simulator/machine/dispatch.h"
#include "tools/simulator/machine/race_detector.h"
#include "tools/simulator/machine/wave.h"
#include "tools/simulator/support/random.h"

namespace sglk::sim {

class Meter;

class Workgroup {
 public:
  enum class Outcome {
    kFinished,
    kBusy,     // it is getting on, but others should have a turn
    kWaiting,  // for something outside itself
  };

  Workgroup(const Dispatch& dispatch, const AddressSpace& address_space, Random& random, Meter* meter);
  Workgroup(const Workgroup&) = delete;
  Workgroup& operator=(const Workgroup&) = delete;

  // Becomes the workgroup with this position in the grid, counted along x first.
  void start(u64 index);

  // An error names the kernel, the wave and the instruction.
  Outcome run();

 private:
  void set_scalar_registers(Wave& wave, u32 wave_index);
  void set_work_item_ids(Wave& wave, u32 wave_index);
  Outcome interleave();
  void take_turn(Wave& wave);

  const Dispatch& dispatch_;
  Random& random_;
  Meter* meter_;  // or null
  std::optional<RaceDetector> races_;
  SharedState shared_;
  std::vector<Wave> waves_;
  std::vector<Wave*> order_;
  std::unique_ptr<u32[]> allocation_;
  std::span<u32> storage_;  // registers, private memory and LDS
  Triple id_{};
  const Wave* running_ = nullptr;
  Outcome outcome_ = Outcome::kBusy;
};

}  // namespace sglk::sim
