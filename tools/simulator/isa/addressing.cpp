#include "tools/simulator/isa/addressing.h"

#include "tools/simulator/support/vectorised.h"

namespace sglk::sim {
namespace {

std::byte* in_lds(const Wave& wave, u32 address, u32 bytes) {
  const std::span lds = wave.shared->lds;
  if (u64{address} + bytes > lds.size()) {
    fail(Status::kIllegalAddress, {"LDS access out of range: ", bytes, " bytes at offset ", address, ", of ",
                                   lds.size(), " allocated"});
  }
  return &lds[address];
}

std::byte* in_private(const Wave& wave, int lane, u32 address, u32 bytes) {
  if (u64{address} + bytes > wave.private_bytes) {
    fail(Status::kIllegalAddress, {"private memory access out of range: ", bytes, " bytes at offset ",
                                   address, ", of ", wave.private_bytes, " allocated"});
  }
  return wave.private_memory + size_t{wave.private_bytes} * lane + address;
}

// Computes the address of every lane, active or not, which is quicker than choosing.
void compute_addresses(const Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  const Operand& base = instruction.sources[kBase];
  const u32* low = wave.row(instruction.sources[kAddress].index);
  const u32* high = low + wave.lanes;
  const size_t lanes = size_t(wave.lanes) / 32 * 32;
  if (base) {
    const u64 start = wave.read64(base) + offset;
    for (size_t lane = 0; lane < lanes; ++lane) out[lane] = reinterpret_cast<std::byte*>(start + low[lane]);
  } else {
    for (size_t lane = 0; lane < lanes; ++lane) {
      out[lane] = reinterpret_cast<std::byte*>(join(low[lane], high[lane]) + offset);
    }
  }
}

void locate_global(Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  compute_addresses(wave, instruction, offset, out);
  const AddressSpace& space = *wave.shared->address_space;
  if (space.is_identity()) return;
  for_each_lane(wave.exec(), [&](int lane) {
    const u64 address = reinterpret_cast<u64>(out[lane]);
    space.translate(address + instruction.access_bytes - 1);  // the access must also end within reach
    out[lane] = space.translate(address);
  });
}

void locate_flat(Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  compute_addresses(wave, instruction, offset, out);
  for_each_lane(wave.exec(), [&](int lane) {
    const u64 address = reinterpret_cast<u64>(out[lane]);
    const u64 aperture = address >> 32 << 32;
    out[lane] = aperture == kLdsAperture       ? in_lds(wave, address, instruction.access_bytes)
                : aperture == kPrivateAperture ? in_private(wave, lane, address, instruction.access_bytes)
                                               : wave.shared->address_space->translate(address);
  });
}

void locate_lds(Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  const u32* addresses = wave.row(instruction.sources[kAddress].index);
  const u64 start = reinterpret_cast<u64>(wave.shared->lds.data());
  const size_t lanes = size_t(wave.lanes) / 32 * 32;
  u32 highest = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    const u32 address = addresses[lane] + static_cast<u32>(offset);
    out[lane] = reinterpret_cast<std::byte*>(start + address);
    highest = address > highest ? address : highest;
  }
  if (u64{highest} + instruction.access_bytes <= wave.shared->lds.size()) return;
  for_each_lane(wave.exec(),
                [&](int lane) { in_lds(wave, addresses[lane] + offset, instruction.access_bytes); });
}

u32 lane_offset(const Wave& wave, const Instruction& instruction, int lane) {
  const Operand& address = instruction.sources[kAddress];
  return address ? wave.row(address.index)[lane] : 0;
}

void locate_scratch(Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  const u32 start = wave.read32(instruction.sources[kBase]) + offset;
  for_each_lane(wave.exec(), [&](int lane) {
    out[lane] =
        in_private(wave, lane, start + lane_offset(wave, instruction, lane), instruction.access_bytes);
  });
}

// A raw buffer, whose end reads as zero and ignores writes, or the private memory of older families.
void locate_buffer(Wave& wave, const Instruction& instruction, i64 offset, LanePointers& out) {
  const u32* resource = &wave.scalars[instruction.sources[kBase].index];
  const u32 wave_offset = wave.read32(instruction.sources[kSecondData]);
  const u32 bytes = instruction.access_bytes;
  const bool is_private = resource[3] & kBufferIsPerLane;
  if (!is_private && resource[1] >> 16 != 0)
    fail(Status::kLaunchFailure, {"strided buffers are not simulated"});
  wave.nowhere = {};
  for_each_lane(wave.exec(), [&](int lane) {
    const u64 position = static_cast<u32>(lane_offset(wave, instruction, lane) + offset);
    if (is_private) {
      out[lane] = in_private(wave, lane, position + wave_offset / wave.lanes, bytes);
    } else if (position >= resource[2]) {
      out[lane] = reinterpret_cast<std::byte*>(wave.nowhere.data());
    } else if (position + wave_offset + bytes > resource[2]) {
      fail(Status::kIllegalAddress,
           {"a buffer access is partly out of range, which families treat differently"});
    } else {
      out[lane] =
          wave.shared->address_space->translate(join(resource[0], resource[1]) + wave_offset + position);
    }
  });
}

Locate locator(Space space) {
  if (space == Space::kGlobal) return vectorised<locate_global>();
  if (space == Space::kLds) return vectorised<locate_lds>();
  if (space == Space::kFlat) return locate_flat;
  return space == Space::kScratch ? locate_scratch : locate_buffer;
}

}  // namespace

bool take_cache_policy(Statement& statement) {
  bool fresh = false;
  for (const std::string_view name : {"glc", "dlc", "sc0", "sc1", "scope"})
    fresh |= statement.take_flag(name);
  for (const std::string_view name : {"slc", "nt", "th"}) statement.take_flag(name);
  return fresh;
}

void take_access(Statement& statement, Space space, int data_operands, Instruction& instruction) {
  auto& sources = instruction.sources;
  if (space != Space::kBuffer) sources[kAddress] = statement.take_source();
  for (int i = 0; i < data_operands; ++i) sources[kData + i] = statement.take_vector();
  if (space == Space::kBuffer) {
    sources[kAddress] = statement.take_source();
    statement.take_flag("offen");
  }
  if (space != Space::kLds && space != Space::kFlat) sources[kBase] = statement.take_source();
  if (space == Space::kBuffer) sources[kSecondData] = statement.take_source();

  instruction.locate = locator(space);
  instruction.immediate = statement.take_number("offset");
  instruction.bypasses_cache = take_cache_policy(statement);
  instruction.is_outside_workgroup = space != Space::kLds && space != Space::kScratch;
}

}  // namespace sglk::sim
