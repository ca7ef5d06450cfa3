// What an instruction costs and waits for, from its text.
#pragma once

#include <optional>
#include <string_view>

#include "tools/simulator/code/architecture.h"
#include "tools/simulator/hooks.h"
#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

struct Traits {
  std::optional<SglkSimUnit> unit;  // none for padding
  u32 issue_slots = 1;

  // A wait lets this many accesses of a kind stay in flight.
  std::optional<u32> vector_left;
  std::optional<u32> lds_left;
  bool waits_for_scalars = false;
};

// Whether a line that does nothing in the simulator still takes time on a GPU.
bool takes_time(std::string_view text);

Traits traits_of(std::string_view text, const Architecture& gpu);

}  // namespace sglk::sim
