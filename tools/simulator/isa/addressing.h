// How each kind of vector memory instruction names its addresses. Loads, stores and atomics first locate
// every active lane's bytes, and are the same from there on.
#pragma once

#include <array>

#include "tools/simulator/isa/statement.h"
#include "tools/simulator/machine/wave.h"

namespace sglk::sim {

enum class Space { kGlobal, kFlat, kScratch, kBuffer, kLds };

struct SpacePrefix {
  Space space;
  std::string_view prefix;
};

inline constexpr auto kMemorySpaces = std::to_array<SpacePrefix>({{Space::kGlobal, "global_"},
                                                                  {Space::kFlat, "flat_"},
                                                                  {Space::kScratch, "scratch_"},
                                                                  {Space::kBuffer, "buffer_"}});

// The roles of a memory instruction's sources.
enum MemorySource { kAddress, kBase, kData, kSecondData };

// Consumes all operands after the destination, of which `data_operands` hold data, and all modifiers.
void take_access(Statement& statement, Space space, int data_operands, Instruction& instruction);

// Consumes the modifiers that steer caches; true if they ask for a fresh value.
bool take_cache_policy(Statement& statement);

}  // namespace sglk::sim
