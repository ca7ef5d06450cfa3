#include "tools/simulator/machine/workgroup.h"

#include <algorithm>
#include <numeric>

#include "runtime/support/environment.h"
#include "tools/simulator/cost/meter.h"
#include "tools/simulator/machine/fault_guard.h"
#include "tools/simulator/support/error.h"
#include "tools/simulator/support/vectorised.h"

namespace sglk::sim {
namespace {

// Rounds of turns before a workgroup that never seems to wait gives way all the same.
constexpr int kSpinLimit = 256;
constexpr size_t kCacheLineWords = 16;

size_t words_for(size_t bytes) {
  return (bytes / sizeof(u32) + kCacheLineWords) / kCacheLineWords * kCacheLineWords;
}

void fill_with_garbage(Random& random, std::span<u32> words) {
  random.fill(words);
}

// From a few instructions to thousands. Short turns split read-modify-write sequences; long ones let a wave
// run far ahead of its neighbours.
int turn_length(Random& random) {
  const u64 bits = random.next();
  return 1 + (bits >> 8 & low_bits(5 + bits % 8));
}

}  // namespace

Workgroup::Workgroup(const Dispatch& dispatch, const AddressSpace& address_space, Random& random,
                     Meter* meter)
    : dispatch_(dispatch), random_(random), meter_(meter) {
  const Kernel& kernel = dispatch.kernel();
  const int lanes = kernel.architecture->wave_size();
  const size_t register_words = size_t{kernel.vector_registers} * lanes;
  const size_t wave_words = register_words + words_for(size_t{dispatch.packet().private_bytes} * lanes);
  waves_.resize((dispatch.workgroup_size() + lanes - 1) / lanes);

  const size_t words = waves_.size() * wave_words + words_for(dispatch.packet().lds_bytes);
  allocation_ = std::make_unique_for_overwrite<u32[]>(words + kCacheLineWords);
  u32* next = allocation_.get() + -reinterpret_cast<u64>(allocation_.get()) / sizeof(u32) % kCacheLineWords;
  storage_ = {next, words};

  for (Wave& wave : waves_) {
    wave.lanes = lanes;
    wave.all_lanes = low_bits<u64>(lanes);
    wave.vectors = next;
    wave.vector_registers = kernel.vector_registers;
    wave.private_memory = reinterpret_cast<std::byte*>(next + register_words);
    wave.private_bytes = dispatch.packet().private_bytes;
    wave.shared = &shared_;
    order_.push_back(&wave);
    next += wave_words;
  }
  shared_.program = kernel.program;
  shared_.address_space = &address_space;
  shared_.lds = {reinterpret_cast<std::byte*>(next), dispatch.packet().lds_bytes};
  if (waves_.size() > 1 && environment_flag("SGLK_SIM_RACES")) races_.emplace(shared_.lds);
}

void Workgroup::start(u64 index) {
  const Triple& grid = dispatch_.shape().grid;
  id_ = {u32(index % grid[0]), u32(index / grid[0] % grid[1]), u32(index / grid[0] / grid[1])};
  shared_.barrier = Barrier(waves_.size());
  const auto fill = vectorised<fill_with_garbage>();
  fill(random_, storage_);
  for (u32 i = 0; i < waves_.size(); ++i) {
    Wave& wave = waves_[i];
    wave.next = dispatch_.kernel().entry;
    wave.state = Wave::State::kRunning;
    wave.barrier_round = 0;
    wave.passed_round = 0;
    wave.recent_polls = {};
    fill(random_, wave.scalars);
    set_scalar_registers(wave, i);
    set_work_item_ids(wave, i);
  }
  if (races_) races_->start_workgroup();
  if (meter_) meter_->start_workgroup(waves_);
}

void Workgroup::set_scalar_registers(Wave& wave, u32 wave_index) {
  const KernelDescriptor& descriptor = dispatch_.kernel().descriptor;
  u32* next = wave.scalars.data();
  const auto provide = [&](int property, std::initializer_list<u64> pairs) {
    if (!(descriptor.properties >> property & 1)) return;
    for (const u64 pair : pairs) {
      *next++ = pair;
      *next++ = pair >> 32;
    }
  };
  provide(0, {0, join(0, kBufferIsPerLane)});  // private memory's buffer resource
  provide(1, {reinterpret_cast<u64>(&dispatch_.packet())});
  provide(2, {0});  // the queue
  provide(3, {reinterpret_cast<u64>(dispatch_.arguments())});
  provide(4, {0});  // the dispatch id
  provide(5, {0});  // the base of flat scratch
  if (descriptor.properties >> 6 & 1) *next++ = wave.private_bytes;
  std::copy_n(dispatch_.arguments() + (descriptor.preloaded_arguments >> 7),
              descriptor.preloaded_arguments & 127, next);

  if (dispatch_.kernel().architecture->family == Family::kRdna4) {
    wave.scalars[kTrapTemporaries + 7] = id_[1] | id_[2] << 16;
    wave.scalars[kTrapTemporaries + 8] = wave_index << 25;
    wave.scalars[kTrapTemporaries + 9] = id_[0];
  } else {
    next = &wave.scalars[descriptor.user_sgprs()];
    for (int axis = 0; axis < 3; ++axis) {
      if (descriptor.wants_workgroup_id(axis)) *next++ = id_[axis];
    }
    if (descriptor.has_private_memory()) *next = 0;  // this wave's offset into it
  }
  wave.scalars[kScc] &= 1;
  const u32 work_items_left = dispatch_.workgroup_size() - wave_index * wave.lanes;
  wave.set_pair(kExec, low_bits<u64>(work_items_left) & wave.all_lanes);
}

void Workgroup::set_work_item_ids(Wave& wave, u32 wave_index) {
  const Kernel& kernel = dispatch_.kernel();
  const Triple& block = dispatch_.shape().block;
  const int axes = kernel.descriptor.work_item_id_axes();
  const bool is_packed = kernel.architecture->family != Family::kRdna2;
  const u32 first = wave_index * wave.lanes;
  if (axes == 1 && block[0] == dispatch_.workgroup_size()) {
    std::iota(wave.row(0), wave.row(1), first);
    return;
  }
  for (int lane = 0; lane < wave.lanes; ++lane) {
    const u32 item = first + lane;
    const Triple id{item % block[0], item / block[0] % block[1], item / block[0] / block[1]};
    wave.row(0)[lane] = 0;
    for (int axis = 0; axis < axes; ++axis) {
      if (is_packed) {
        wave.row(0)[lane] |= id[axis] << 10 * axis;
      } else {
        wave.row(axis)[lane] = id[axis];
      }
    }
  }
}

Workgroup::Outcome Workgroup::run() {
  try {
    FaultGuard::run(
        [](void* self) {
          static_cast<Workgroup*>(self)->outcome_ = static_cast<Workgroup*>(self)->interleave();
        },
        this);
  } catch (const Error& error) {
    fail(error.status(), {"kernel ", dispatch_.kernel().metadata.name, ", workgroup (", id_[0], ", ", id_[1],
                          ", ", id_[2], "), wave ", running_ - waves_.data(), ", at `",
                          shared_.program->text_of(running_->next[-1]), "`: ", error.what()});
  }
  return outcome_;
}

Workgroup::Outcome Workgroup::interleave() {
  const u64 stores_before = shared_.global_stores;
  for (int round = 0; round < kSpinLimit; ++round) {
    for (size_t i = order_.size(); i > 1; --i) std::swap(order_[i - 1], order_[random_.below(i)]);
    bool any_ran = false;
    bool any_slept = false;
    bool any_cut_short = false;
    for (Wave* wave : order_) {
      if (wave->state == Wave::State::kEnded) continue;
      if (wave->state == Wave::State::kAtBarrier && !shared_.barrier.has_released(wave->barrier_round))
        continue;
      take_turn(*wave);
      any_ran = true;
      any_slept |= wave->state == Wave::State::kSleeping;
      any_cut_short |= wave->state == Wave::State::kRunning;
    }
    if (shared_.barrier.members() == 0) return Outcome::kFinished;
    if (!any_ran) fail(Status::kLaunchFailure, {"every wave waits at a barrier that none will complete"});
    if (any_slept && !any_cut_short) {
      return shared_.global_stores == stores_before ? Outcome::kWaiting : Outcome::kBusy;
    }
  }
  return Outcome::kBusy;
}

void Workgroup::take_turn(Wave& wave) {
  running_ = &wave;
  if (wave.state == Wave::State::kAtBarrier) wave.passed_round = wave.barrier_round;
  wave.state = Wave::State::kRunning;
  for (wave.budget = turn_length(random_); wave.budget > 0; --wave.budget) {
    const Instruction& instruction = *wave.next++;
    if (races_ && instruction.locate && !instruction.is_outside_workgroup)
      races_->watch(wave, &wave - waves_.data(), instruction);
    meter_ ? meter_->execute(wave, instruction) : instruction.execute(wave, instruction);
  }
}

}  // namespace sglk::sim
