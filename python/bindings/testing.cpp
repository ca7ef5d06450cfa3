// Hooks for our own tests and benchmarks.
#include "python/bindings/bindings.h"
#include "runtime/jit/code_object.h"
#include "runtime/operator/call.h"
#include "runtime/ops/allreduce/registry.h"

namespace sglk {
namespace {

void launch_probe(std::optional<int> gpu_index, const std::string& source, int blocks, int threads,
                  const std::string& args) {
  on_device(gpu_index, [&](Call& call) {
    const std::string code = compile_probe(source, call.target());
    Driver& driver = call.device().driver();
    const int ordinal = call.device().ordinal();
    driver.launch(ordinal, call.stream(), driver.load(ordinal, code, "probe"), {blocks, threads},
                  args.data());
  });
}

// Returns the figures from before.
std::pair<int, int> pose_as(std::optional<int> gpu_index, std::optional<int> compute_units,
                            std::optional<int> topk_lds_bytes) {
  return on_device(gpu_index, [&](Call& call) {
    const std::pair before(call.device().compute_units(), call.target().topk_lds_bytes);
    call.device().pose_as(compute_units.value_or(before.first), topk_lds_bytes.value_or(before.second));
    return before;
  });
}

void forget_faults(std::optional<int> gpu_index) {
  on_device(gpu_index, [](Call& call) {
    for (const ArgumentFault fault : {ArgumentFault::kSlotOutsidePool, ArgumentFault::kTreeMaskTooShort}) {
      std::atomic_ref(*call.device().fault_word(fault).host_address()).store(0);
    }
  });
}

void start_sequence_at(int64_t fa, uint32_t sequence) {
  Call::run("test hook", [&](Call& call) {
    call_communicator<Communicator>(call, fa, &Communicator::start_sequence_at, sequence);
  });
}

}  // namespace

void bind_testing(py::module_& parent) {
  py::module_ module = parent.def_submodule("testing");
  module.def("start_sequence_at", start_sequence_at, WithoutGil());
  module.def("launch_probe", launch_probe, WithoutGil());
  module.def("forget_faults", forget_faults, WithoutGil());
  module.def("pose_as", pose_as, WithoutGil());
  module.def("code_object", [](const std::string& variant, const std::string& target) {
    return py::bytes(code_object_for(find_variant(variant), describe_target(target)));
  });
}

}  // namespace sglk
