// Read-modify-write on memory and LDS. Each operation is a function of the old value and the data.
#include <atomic>

#include "tools/simulator/isa/addressing.h"
#include "tools/simulator/isa/arithmetic.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

template <class T>
T read_lane(const Wave& wave, const Operand& operand, int lane) {
  const u32* low = wave.row(operand.index) + lane;
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(join(low[0], low[wave.lanes]));
  } else {
    return std::bit_cast<T>(low[0]);
  }
}

template <class T>
void write_lane(Wave& wave, const Operand& operand, int lane, T value) {
  const auto words = std::bit_cast<std::array<u32, sizeof(T) / 4>>(value);
  for (size_t word = 0; word < words.size(); ++word) wave.row(operand.index + word)[lane] = words[word];
}

// Only one host thread ever sees a workgroup's LDS, so that needs no locked instruction.
template <class T, class Change>
T modify(std::byte* address, bool is_contended, Change change) {
  if (reinterpret_cast<u64>(address) % sizeof(T) != 0) {
    fail(Status::kIllegalAddress, {"a misaligned atomic at ", static_cast<void*>(address)});
  }
  std::atomic_ref<T> cell(*reinterpret_cast<T*>(address));
  T old = cell.load(std::memory_order_relaxed);
  if (!is_contended) {
    cell.store(change(old), std::memory_order_relaxed);
    return old;
  }
  while (!cell.compare_exchange_weak(old, change(old))) {
  }
  return old;
}

template <class T, class Operation>
void execute_atomic(Wave& wave, const Instruction& instruction) {
  LanePointers cells;
  instruction.locate(wave, instruction, instruction.immediate, cells);
  const bool is_contended = instruction.is_outside_workgroup;
  for_each_lane(wave.exec(), [&](int lane) {
    const T data = read_lane<T>(wave, instruction.sources[kData], lane);
    const T old = modify<T>(cells[lane], is_contended, [&](T value) -> T {
      if constexpr (std::is_invocable_v<Operation, T, T>) {
        return Operation{}(value, data);
      } else {
        return Operation{}(value, data, read_lane<T>(wave, instruction.sources[kSecondData], lane));
      }
    });
    if (instruction.result) write_lane(wave, instruction.result, lane, old);
  });
  if (instruction.result) wave.note_read(instruction, cells);
}

struct Atomic {
  Execute execute;
  u8 bytes;
  bool has_second_data;
};

void decode_in_memory(Statement& statement, Space space, const Atomic& atomic) {
  Instruction& instruction = statement.emit(atomic.execute);
  instruction.access_bytes = atomic.bytes;
  instruction.access = kAtomic;
  const size_t without_result = space == Space::kFlat ? 2 : 3;
  if (statement.operands_left() > without_result) instruction.result = statement.take_vector();
  take_access(statement, space, 1, instruction);
  instruction.bypasses_cache = true;
  instruction.sources[kSecondData] = instruction.sources[kData];  // the upper half of one wide operand
  instruction.sources[kSecondData].index += atomic.bytes / sizeof(u32);
}

void decode_in_lds(Statement& statement, const Atomic& atomic, bool returns) {
  Instruction& instruction = statement.emit(atomic.execute);
  instruction.access_bytes = atomic.bytes;
  instruction.access = kAtomic;
  if (returns) instruction.result = statement.take_vector();
  take_access(statement, Space::kLds, atomic.has_second_data ? 2 : 1, instruction);
}

// `names` follow "global_atomic_" and "flat_atomic_". `lds_names` follow "ds_", and gain "_rtn" before
// their type to return the old value.
void add_names(OpcodeTable& table, std::string_view names, std::string_view lds_names, const Atomic& atomic) {
  for (const std::string_view name : words(names)) {
    table.add(concat({"global_atomic_", name}),
              [atomic](Statement& statement) { decode_in_memory(statement, Space::kGlobal, atomic); });
    table.add(concat({"flat_atomic_", name}),
              [atomic](Statement& statement) { decode_in_memory(statement, Space::kFlat, atomic); });
  }
  for (const std::string_view name : words(lds_names)) {
    const size_t type = name.rfind('_');
    table.add(concat({"ds_", name}),
              [atomic](Statement& statement) { decode_in_lds(statement, atomic, false); });
    table.add(concat({"ds_", name.substr(0, type), "_rtn", name.substr(type)}),
              [atomic](Statement& statement) { decode_in_lds(statement, atomic, true); });
  }
}

template <class T, class Operation>
void add(OpcodeTable& table, std::string_view names, std::string_view lds_names, Operation) {
  add_names(table, names, lds_names,
            {execute_atomic<T, Operation>, sizeof(T), !std::is_invocable_v<Operation, T, T>});
}

u32 add_halves(u32 a, u32 b) {
  return encode<kHalf>(decode<kHalf>(a) + decode<kHalf>(b)) |
         encode<kHalf>(decode<kHalf>(a >> 16) + decode<kHalf>(b >> 16)) << 16;
}

u32 add_bf16s(u32 a, u32 b) {
  return encode_bf16(decode_bf16(a) + decode_bf16(b)) |
         encode_bf16(decode_bf16(a >> 16) + decode_bf16(b >> 16)) << 16;
}

}  // namespace

void add_atomic_opcodes(OpcodeTable& t) {
  const auto swap = [](auto, auto data) { return data; };
  const auto swap_if = [](auto old, auto data, auto expected) { return old == expected ? data : old; };
  const auto if_swap = [](auto old, auto expected, auto data) { return old == expected ? data : old; };
  const auto min = [](auto old, auto data) { return least(old, data); };
  const auto max = [](auto old, auto data) { return greatest(old, data); };
  const auto increment = [](auto old, auto limit) { return old >= limit ? 0 : old + 1; };
  const auto decrement = [](auto old, auto limit) { return old == 0 || old > limit ? limit : old - 1; };

  add<u32>(t, "swap swap_b32", "wrxchg_b32 storexchg_b32", swap);
  add<u64>(t, "swap_x2 swap_b64", "wrxchg_b64 storexchg_b64", swap);
  add<u32>(t, "cmpswap cmpswap_b32", "cmpstore_b32", swap_if);
  add<u64>(t, "cmpswap_x2 cmpswap_b64", "cmpstore_b64", swap_if);
  add<u32>(t, "", "cmpst_b32", if_swap);
  add<u64>(t, "", "cmpst_b64", if_swap);
  add<u32>(t, "", "mskor_b32", [](u32 old, u32 cleared, u32 set) { return (old & ~cleared) | set; });
  add<u32>(t, "add add_u32", "add_u32", std::plus{});
  add<u64>(t, "add_x2 add_u64", "add_u64", std::plus{});
  add<u32>(t, "sub sub_u32", "sub_u32", std::minus{});
  add<u64>(t, "sub_x2 sub_u64", "sub_u64", std::minus{});
  add<u32>(t, "and and_b32", "and_b32", std::bit_and{});
  add<u64>(t, "and_x2 and_b64", "and_b64", std::bit_and{});
  add<u32>(t, "or or_b32", "or_b32", std::bit_or{});
  add<u64>(t, "or_x2 or_b64", "or_b64", std::bit_or{});
  add<u32>(t, "xor xor_b32", "xor_b32", std::bit_xor{});
  add<u64>(t, "xor_x2 xor_b64", "xor_b64", std::bit_xor{});
  add<u32>(t, "umin min_u32", "min_u32", min);
  add<u64>(t, "umin_x2 min_u64", "min_u64", min);
  add<i32>(t, "smin min_i32", "min_i32", min);
  add<i64>(t, "smin_x2 min_i64", "min_i64", min);
  add<u32>(t, "umax max_u32", "max_u32", max);
  add<u64>(t, "umax_x2 max_u64", "max_u64", max);
  add<i32>(t, "smax max_i32", "max_i32", max);
  add<i64>(t, "smax_x2 max_i64", "max_i64", max);
  add<u32>(t, "inc inc_u32", "inc_u32", increment);
  add<u64>(t, "inc_x2 inc_u64", "inc_u64", increment);
  add<u32>(t, "dec dec_u32", "dec_u32", decrement);
  add<u64>(t, "dec_x2 dec_u64", "dec_u64", decrement);

  add<f32>(t, "add_f32", "add_f32", std::plus{});
  add<f64>(t, "add_f64", "add_f64", std::plus{});
  add<f32>(t, "fmin min_f32 min_num_f32", "min_f32 min_num_f32", min);
  add<f64>(t, "fmin_x2 min_f64", "min_f64 min_num_f64", min);
  add<f32>(t, "fmax max_f32 max_num_f32", "max_f32 max_num_f32", max);
  add<f64>(t, "fmax_x2 max_f64", "max_f64 max_num_f64", max);
  add<u32>(t, "pk_add_f16", "pk_add_f16", [](u32 old, u32 data) { return add_halves(old, data); });
  add<u32>(t, "pk_add_bf16", "pk_add_bf16", [](u32 old, u32 data) { return add_bf16s(old, data); });
}

}  // namespace sglk::sim
