// What libsglk_simulator.so offers beyond HIP's C interface. Functions that return int return a HIP error
// code, which hipGetErrorString explains.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct SglkSimLaunch {
  const char* kernel;  // valid for the life of the process; empty before the first launch
  int device;
  void* stream;
  unsigned grid[3];  // in workgroups
  unsigned block[3];
  unsigned static_lds_bytes;
  unsigned dynamic_lds_bytes;
  uint64_t launch_count;  // of the whole process, captured launches included and replays not
};

// Ways in which real machines differ.
struct SglkSimMachine {
  int hip_version = 70'200'000;
  int has_ipc = 1;  // legacy IPC has none under a distribution's kernel
  int has_peer_access = 1;
};

enum SglkSimUnit : uint8_t {
  kSglkSimVector,
  kSglkSimTranscendental,
  kSglkSimMatrix,
  kSglkSimScalar,
  kSglkSimScalarLoad,
  kSglkSimLoad,
  kSglkSimStore,
  kSglkSimAtomic,
  kSglkSimLds,
  kSglkSimWait,
  kSglkSimBarrier,
  kSglkSimFence,
  kSglkSimUnits,
};

// Steps that must follow one another. What a wave issues while it would be waiting anyway is not among them.
struct SglkSimChain {
  uint64_t cold_scalar_rounds;
  uint64_t warm_scalar_rounds;
  uint64_t memory_trips;
  uint64_t lds_trips;
  uint64_t barriers;
  uint64_t issue_slots;
};

struct SglkSimCost {
  const char* kernel;
  uint64_t workgroups;
  uint64_t waves;
  uint64_t workgroups_per_cu;  // that can be resident
  uint64_t instructions[kSglkSimUnits];
  uint64_t memory_lines;         // of 128 bytes, counted anew for each vector access
  uint64_t lds_conflict_cycles;  // beyond those that accesses without conflicts would take
  SglkSimChain chain;            // the longest
};

// Until it is given null, `report` gets the cost of each launch that the calling thread runs.
void sglkSimCountCosts(void (*report)(const SglkSimCost*));

void sglkSimSetMachine(const SglkSimMachine* machine);

// Replaces the device list with one device for each name in "gfx942" or "gfx942,gfx1100". Functions loaded
// earlier stay valid on any device of their own architecture.
int sglkSimConfigure(const char* comgr_path, const char* architectures);

// Chooses the order of waves and workgroups, and the garbage in fresh memory. Overrides SGLK_SIM_SEED.
void sglkSimSetSeed(uint64_t seed);

// Makes matrix instructions read subnormal inputs as zero where hardware does: all on gfx90a, and bfloat16 on
// gfx11. Contracts allow that, but their bounds do not count it, so it is off at first.
void sglkSimFlushSubnormals(int flushes);

void sglkSimLastLaunch(SglkSimLaunch* launch);

// While capturing, launches, copies and memsets are recorded instead of run. Starting a capture discards the
// previous recording; a recording can be replayed any number of times.
void sglkSimSetCapturing(int capturing);
int sglkSimReplay();

// Host memory is its own device address unless it is marked. Pageable memory has no device address; aliased
// memory has a different one. In both cases a kernel that uses the host address fails.
void sglkSimMarkPageable(void* memory, size_t bytes);
void sglkSimAliasHostMemory(void* memory, size_t bytes);
void sglkSimForgetHostMemory(void* memory);

// Makes a range a memory object of its own, as each mapping of an expandable segment is. hipHostRegister does
// the same. A copy may not run past the end of one. sglkSimForgetHostMemory undoes it.
void sglkSimMarkMemoryObject(void* memory, size_t bytes);

// Allocations not yet freed, plus IPC handles not yet closed.
size_t sglkSimLiveResources();

}  // extern "C"
