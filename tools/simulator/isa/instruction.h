// An instruction, decoded so that running it needs no parsing and no look-up.
#pragma once

#include <array>
#include <memory>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

inline constexpr int kMaxLanes = 64;
inline constexpr int kMaxSources = 4;

// Slots of the scalar file beyond s0 to s105.
enum ScalarRegister : u16 {
  kVcc = 106,
  kTrapTemporaries = 108,
  kM0 = 124,
  kExec = 126,
  kFlatScratch = 128,
  kDiscarded = 130,  // where writes to `null` go
  kScc = 132,
  kScalarSlots = 134,
};

// How an operation reads or writes a value.
enum class Type : u8 {
  kNone,
  kU8,
  kU16,
  kI16,
  kF16,      // an f32 while it is computed with
  kF16Bits,  // never converted
  kU32,
  kI32,
  kF32,
  kU64,
  kI64,
  kF64,
  kFlag,       // a lane's bit of a mask, or SCC
  kImmediate,  // the instruction's own constant; not an operand in the text
  kLane,       // the lane's number; nor is this
};

constexpr bool is_wide(Type type) {
  return type >= Type::kU64 && type <= Type::kF64;
}

constexpr u32 bits_in(Type type) {
  if (type == Type::kU8) return 8;
  if (type >= Type::kU16 && type <= Type::kF16Bits) return 16;
  return is_wide(type) ? 64 : 32;
}

// Field selection, absolute value, negation and sign extension, in one branch-free formula.
struct Adjustment {
  u32 shift = 0;
  u32 keep = ~0U;
  u32 flip = 0;
  u32 bias = 0;
  u32 width = ~0U;

  u32 operator()(u32 bits) const { return (((bits >> shift & keep) ^ flip) - bias) & width; }
  bool operator==(const Adjustment&) const = default;
};

struct Operand {
  enum Kind : u8 { kAbsent, kVector, kScalar, kConstant };

  Kind kind = kAbsent;
  Type type = Type::kNone;
  u8 registers = 1;
  bool is_adjusted = false;
  u16 index = 0;
  Adjustment adjustment;  // of the upper half, if the type is wide
  u64 constant = 0;

  explicit operator bool() const { return kind != kAbsent; }
};

// What happens to a result on its way into a vector register.
struct Placement {
  u32 field = ~0U;
  u32 shift = 0;
  u32 preserved = 0;
  f32 scale = 1;
  bool clamp = false;
  bool is_plain = true;  // nothing does
};

// A fixed exchange between lanes: DPP, or ds_swizzle.
struct LaneMap {
  std::array<u8, kMaxLanes> source{};
  u64 without_source = 0;
  u64 enabled = ~u64{0};
  bool missing_is_zero = false;  // otherwise a lane without a source is not written
  bool reads_inactive = false;
};

enum Access : u8 { kLoad, kStore, kAtomic, kAccessKinds };

struct Wave;
struct Instruction;
struct LaneRows;
using LanePointers = std::array<std::byte*, kMaxLanes>;

using Execute = void (*)(Wave&, const Instruction&);
using LaneFunction = void (*)(const LaneRows&);
using Locate = void (*)(Wave&, const Instruction&, i64 offset, LanePointers&);

struct Instruction {
  Execute execute = nullptr;
  LaneFunction compute = nullptr;  // vector arithmetic
  Locate locate = nullptr;         // vector memory
  i64 immediate = 0;               // an offset, a branch distance or a truth table
  i32 second_offset = 0;           // of an LDS instruction with two addresses
  u8 source_count = 0;
  u8 access_bytes = 0;
  Access access = kLoad;
  bool has_two_addresses = false;
  bool continues_line = false;  // a line of assembly may become several of these
  bool is_branch = false;
  bool writes_exec = false;
  bool bypasses_cache = false;        // so it may be polling
  bool is_outside_workgroup = false;  // of memory: neither LDS nor private
  Placement placement;
  Operand result;
  Operand flag_result;
  std::array<Operand, kMaxSources> sources;
  std::shared_ptr<const LaneMap> lane_map;
};

}  // namespace sglk::sim
