#include "runtime/operator/call.h"

#include <tuple>

#include "runtime/device/gpus.h"
#include "runtime/device/simulation.h"
#include "runtime/operator/refusal.h"
#include "runtime/operator/rehearsal.h"
#include "runtime/torch/stream.h"

namespace sglk {
namespace {

// HIP's limits.
constexpr int64_t kMaxThreads = (int64_t{1} << 32) - 1;
constexpr int64_t kMaxBlocksY = 65535;

Device& device_at(const char* name, Place place) {
  if (place.kind == Place::kGpu) return gpu(place.index);
  if (Device* simulated = place.kind == Place::kHost ? simulated_device() : nullptr) return *simulated;
  fail(name, " is on ", place,
       ", expected a GPU. To run CPU tensors on the simulator, set SGLK_SIMULATE=gfx942");
}

}  // namespace

Expectation Call::expect(const char* name, const Tensor& tensor) {
  const Expectation expectation(name, tensor);
  expect_place(name, tensor.place);
  return expectation;
}

void Call::expect_place(const char* name, Place place) {
  if (!device_) {
    device_ = &device_at(name, place);
    place_ = place;
    placed_by_ = name;
  }
  require(place == place_, name, " is on ", place, ", expected ", place_, " like ", placed_by_);
}

Stream Call::stream() {
  has_begun_ = true;
  if (!stream_) stream_ = place_.kind == Place::kGpu ? current_stream(place_.index) : nullptr;
  return *stream_;
}

void Call::launch(const Variant& variant, LaunchShape shape, const void* args) {
  if (shape.threads == 0) shape.threads = variant.threads_on(target());
  require(shape.blocks <= kMaxThreads / shape.threads && shape.blocks_y <= kMaxBlocksY, "the input needs ",
          shape.blocks, " x ", shape.blocks_y, " workgroups, which is more than one launch can have");
  has_begun_ = true;
  require(shape.lds_bytes == 0 || shape.lds_bytes <= variant.dynamic_lds_limit(target()), variant.name,
          " asks for more LDS than it declares; please report this");
  if (Rehearsal* rehearsal = Rehearsal::current()) {
    rehearsal->launches.push_back({variant.name, shape.blocks * shape.blocks_y, shape.threads});
    return;
  }
  device_->driver().launch(device_->ordinal(), stream(), device_->function(variant), shape, args);
}

void* Call::scratch_bytes(int64_t bytes) {
  has_begun_ = true;
  return view_of(scratch_.emplace_back(allocate(place_, DType::kUInt8, {&bytes, 1}))).data;
}

uint32_t* Call::fault_word(ArgumentFault fault) {
  has_begun_ = true;
  fault_word_ = &device_->fault_word(fault);
  return fault_word_->device_address();
}

void Call::finish() {
  if (place_.kind == Place::kHost) {
    // The CPU's allocator has no graph pools, so a simulated graph keeps its scratch memory for good.
    if (!scratch_.empty() && device_->driver().is_capturing(device_->ordinal(), nullptr)) {
      for (TensorHandle& memory : scratch_) std::ignore = memory.release();
    }
    finish_simulation(*device_);
  }
  if (fault_word_) fault_word_->take_fault();
}

void Call::fail_as(const char* name, const std::exception& error) const {
  const bool is_from_a_check = !has_begun_ && dynamic_cast<const std::runtime_error*>(&error);
  if (is_from_a_check) throw Refusal(printable(concat(name, ": ", error.what())));
  fail(name, ": ", error.what());
}

}  // namespace sglk
