// Loads and stores, vector and scalar.
#include "tools/simulator/isa/addressing.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

// Volatile, so that each is a single access of the host: another thread or process may be watching, and must
// not see half of a 64-bit flag.
template <class Word, int kCount>
struct Unaligned {
  using Value [[gnu::vector_size(sizeof(Word) * kCount)]] = Word;
  using InMemory [[gnu::vector_size(sizeof(Word) * kCount), gnu::aligned(1), gnu::may_alias]] = Word;

  static Value load(const std::byte* from) { return *reinterpret_cast<const volatile InMemory*>(from); }
  static void store(std::byte* to, Value value) { *reinterpret_cast<volatile InMemory*>(to) = value; }
};

template <int kWords>
void load_words(const Wave& wave, const LanePointers& from, u32 target, size_t skip = 0) {
  if constexpr (kWords == 3) {
    load_words<2>(wave, from, target);
    load_words<1>(wave, from, target + 2, 2 * sizeof(u32));
  } else {
    u32* rows = wave.row(target);
    const size_t stride = wave.lanes;
    for_each_lane(wave.exec(), [&](int lane) {
      const auto value = Unaligned<u32, kWords>::load(from[lane] + skip);
#pragma GCC unroll 4
      for (int word = 0; word < kWords; ++word) rows[word * stride + lane] = value[word];
    });
  }
}

template <int kWords>
void store_words(const Wave& wave, const LanePointers& to, u32 source, size_t skip = 0) {
  if constexpr (kWords == 3) {
    store_words<2>(wave, to, source);
    store_words<1>(wave, to, source + 2, 2 * sizeof(u32));
  } else {
    const u32* rows = wave.row(source);
    const size_t stride = wave.lanes;
    for_each_lane(wave.exec(), [&](int lane) {
      typename Unaligned<u32, kWords>::Value value{};
#pragma GCC unroll 4
      for (int word = 0; word < kWords; ++word) value[word] = rows[word * stride + lane];
      Unaligned<u32, kWords>::store(to[lane] + skip, value);
    });
  }
}

LanePointers locate(Wave& wave, const Instruction& instruction, i64 offset) {
  LanePointers pointers;
  instruction.locate(wave, instruction, offset, pointers);
  return pointers;
}

template <int kWords>
void load(Wave& wave, const Instruction& instruction) {
  const LanePointers from = locate(wave, instruction, instruction.immediate);
  load_words<kWords>(wave, from, instruction.result.index);
  wave.note_read(instruction, from);
}

template <int kWords>
void store(Wave& wave, const Instruction& instruction) {
  store_words<kWords>(wave, locate(wave, instruction, instruction.immediate),
                      instruction.sources[kData].index);
  wave.shared->global_stores += instruction.is_outside_workgroup;
}

template <int kWords>
void load_two(Wave& wave, const Instruction& instruction) {
  const LanePointers first = locate(wave, instruction, instruction.immediate);
  const LanePointers second = locate(wave, instruction, instruction.second_offset);
  load_words<kWords>(wave, first, instruction.result.index);
  load_words<kWords>(wave, second, instruction.result.index + kWords);
}

template <int kWords>
void store_two(Wave& wave, const Instruction& instruction) {
  store<kWords>(wave, instruction);
  store_words<kWords>(wave, locate(wave, instruction, instruction.second_offset),
                      instruction.sources[kSecondData].index);
}

template <class T>
void load_narrow(Wave& wave, const Instruction& instruction) {
  const LanePointers from = locate(wave, instruction, instruction.immediate);
  const Placement how = instruction.placement;
  u32* row = wave.row(instruction.result.index);
  for_each_lane(wave.exec(), [&](int lane) {
    const u32 value = read_unaligned<T>(from[lane]);  // NOLINT(bugprone-signed-char-misuse): sign extension
    row[lane] = (row[lane] & how.preserved) | (value & how.field) << how.shift;
  });
  wave.note_read(instruction, from);
}

template <class T>
void store_narrow(Wave& wave, const Instruction& instruction) {
  const LanePointers to = locate(wave, instruction, instruction.immediate);
  const u32* row = wave.row(instruction.sources[kData].index);
  const u32 shift = instruction.placement.shift;
  for_each_lane(wave.exec(), [&](int lane) {
    const T value = row[lane] >> shift;
    std::memcpy(to[lane], &value, sizeof value);
  });
  wave.shared->global_stores += instruction.is_outside_workgroup;
}

enum class Part { kWhole, kLowHalf, kHighHalf };

struct Transfer {
  std::string_view names;      // after "global_", "flat_", "scratch_" or "buffer_"
  std::string_view lds_names;  // after "ds_"
  Execute execute;
  u8 bytes;
  Part part = Part::kWhole;
};

constexpr auto kTransfers = std::to_array<Transfer>({
    {"load_ubyte load_u8", "read_u8 load_u8", load_narrow<u8>, 1},
    {"load_sbyte load_i8", "read_i8 load_i8", load_narrow<i8>, 1},
    {"load_ushort load_u16", "read_u16 load_u16", load_narrow<u16>, 2},
    {"load_sshort load_i16", "read_i16 load_i16", load_narrow<i16>, 2},
    {"load_dword load_b32", "read_b32 load_b32", load<1>, 4},
    {"load_dwordx2 load_b64", "read_b64 load_b64", load<2>, 8},
    {"load_dwordx3 load_b96", "read_b96 load_b96", load<3>, 12},
    {"load_dwordx4 load_b128", "read_b128 load_b128", load<4>, 16},
    {"load_ubyte_d16 load_d16_u8", "read_u8_d16 load_u8_d16", load_narrow<u8>, 1, Part::kLowHalf},
    {"load_sbyte_d16 load_d16_i8", "read_i8_d16 load_i8_d16", load_narrow<i8>, 1, Part::kLowHalf},
    {"load_short_d16 load_d16_b16", "read_u16_d16 load_u16_d16", load_narrow<u16>, 2, Part::kLowHalf},
    {"load_ubyte_d16_hi load_d16_hi_u8", "read_u8_d16_hi load_u8_d16_hi", load_narrow<u8>, 1,
     Part::kHighHalf},
    {"load_sbyte_d16_hi load_d16_hi_i8", "read_i8_d16_hi load_i8_d16_hi", load_narrow<i8>, 1,
     Part::kHighHalf},
    {"load_short_d16_hi load_d16_hi_b16", "read_u16_d16_hi load_u16_d16_hi", load_narrow<u16>, 2,
     Part::kHighHalf},
    {"store_byte store_b8", "write_b8 store_b8", store_narrow<u8>, 1},
    {"store_short store_b16", "write_b16 store_b16", store_narrow<u16>, 2},
    {"store_dword store_b32", "write_b32 store_b32", store<1>, 4},
    {"store_dwordx2 store_b64", "write_b64 store_b64", store<2>, 8},
    {"store_dwordx3 store_b96", "write_b96 store_b96", store<3>, 12},
    {"store_dwordx4 store_b128", "write_b128 store_b128", store<4>, 16},
    {"store_byte_d16_hi store_d16_hi_b8", "write_b8_d16_hi store_b8_d16_hi", store_narrow<u8>, 1,
     Part::kHighHalf},
    {"store_short_d16_hi store_d16_hi_b16", "write_b16_d16_hi store_b16_d16_hi", store_narrow<u16>, 2,
     Part::kHighHalf},
});

void decode_transfer(Statement& statement, Space space, const Transfer& transfer) {
  const bool is_load = transfer.names.starts_with("load");
  Instruction& instruction = statement.emit(transfer.execute);
  instruction.access_bytes = transfer.bytes;
  instruction.access = is_load ? kLoad : kStore;
  if (transfer.part != Part::kWhole) {
    Placement& how = instruction.placement;
    how.field = 0xffff;
    how.shift = transfer.part == Part::kHighHalf ? 16 : 0;
    // With ECC on its registers, which CDNA has, a 16-bit load clears the other half.
    how.preserved = statement.architecture().is_cdna() ? 0 : ~(how.field << how.shift);
  }
  if (is_load) instruction.result = statement.take_vector();
  take_access(statement, space, is_load ? 0 : 1, instruction);
}

struct DoubleTransfer {
  std::string_view names;
  Execute execute;
  u8 bytes;
  i32 stride;
};

constexpr auto kDoubleTransfers = std::to_array<DoubleTransfer>({
    {"ds_read2_b32 ds_load_2addr_b32", load_two<1>, 4, 1},
    {"ds_read2_b64 ds_load_2addr_b64", load_two<2>, 8, 1},
    {"ds_read2st64_b32 ds_load_2addr_stride64_b32", load_two<1>, 4, 64},
    {"ds_read2st64_b64 ds_load_2addr_stride64_b64", load_two<2>, 8, 64},
    {"ds_write2_b32 ds_store_2addr_b32", store_two<1>, 4, 1},
    {"ds_write2_b64 ds_store_2addr_b64", store_two<2>, 8, 1},
    {"ds_write2st64_b32 ds_store_2addr_stride64_b32", store_two<1>, 4, 64},
    {"ds_write2st64_b64 ds_store_2addr_stride64_b64", store_two<2>, 8, 64},
});

void decode_double_transfer(Statement& statement, const DoubleTransfer& transfer) {
  const bool is_load = transfer.names.starts_with("ds_read");
  Instruction& instruction = statement.emit(transfer.execute);
  instruction.access_bytes = transfer.bytes;
  instruction.access = is_load ? kLoad : kStore;
  instruction.has_two_addresses = true;
  if (is_load) instruction.result = statement.take_vector();
  take_access(statement, Space::kLds, is_load ? 0 : 2, instruction);
  instruction.immediate = statement.take_number("offset0") * transfer.bytes * transfer.stride;
  instruction.second_offset = statement.take_number("offset1") * transfer.bytes * transfer.stride;
}

// Like the hardware, this drops the address bits below the size of an element.
template <class Element>
void load_scalar(Wave& wave, const Instruction& instruction) {
  const Operand& offset = instruction.sources[kAddress];
  const u64 address = wave.read64(instruction.sources[kBase]) + instruction.immediate +
                      (offset.kind == Operand::kScalar ? wave.read32(offset) : offset.constant);
  const std::byte* from = wave.shared->address_space->translate(address & ~(sizeof(Element) - 1));
  u32* to = &wave.scalars[instruction.result.index];
  for (size_t i = 0; i < instruction.result.registers; ++i) {
    to[i] = read_unaligned<Element>(from + i * sizeof(Element));  // NOLINT(bugprone-signed-char-misuse)
  }
  if (instruction.bypasses_cache) wave.note_poll(instruction, from, to[0]);
}

void add_scalar_load(OpcodeTable& table, std::string_view names, Execute execute) {
  table.add(names, [execute](Statement& statement) {
    Instruction& instruction = statement.emit(execute);
    instruction.result = statement.take_scalar_result();
    instruction.sources[kBase] = statement.take_source(Type::kU64);
    instruction.sources[kAddress] = statement.take_source();
    instruction.immediate = statement.take_number("offset");
    instruction.bypasses_cache = take_cache_policy(statement);
  });
}

void add_transfer(OpcodeTable& table, SpacePrefix where, std::string_view names, const Transfer& transfer) {
  for (const std::string_view name : words(names)) {
    table.add(concat({where.prefix, name}), [space = where.space, &transfer](Statement& statement) {
      decode_transfer(statement, space, transfer);
    });
  }
}

}  // namespace

void add_load_store_opcodes(OpcodeTable& table) {
  for (const Transfer& transfer : kTransfers) {
    for (const SpacePrefix& where : kMemorySpaces) add_transfer(table, where, transfer.names, transfer);
    add_transfer(table, {Space::kLds, "ds_"}, transfer.lds_names, transfer);
  }
  for (const DoubleTransfer& transfer : kDoubleTransfers) {
    table.add(transfer.names,
              [&transfer](Statement& statement) { decode_double_transfer(statement, transfer); });
  }
  add_scalar_load(table,
                  "s_load_dword s_load_dwordx2 s_load_dwordx4 s_load_dwordx8 s_load_dwordx16 "
                  "s_load_b32 s_load_b64 s_load_b96 s_load_b128 s_load_b256 s_load_b512",
                  load_scalar<u32>);
  add_scalar_load(table, "s_load_u8", load_scalar<u8>);
  add_scalar_load(table, "s_load_i8", load_scalar<i8>);
  add_scalar_load(table, "s_load_u16", load_scalar<u16>);
  add_scalar_load(table, "s_load_i16", load_scalar<i16>);
}

}  // namespace sglk::sim
