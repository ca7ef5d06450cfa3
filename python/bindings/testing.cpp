// Hooks for our own tests and benchmarks.
#include "python/bindings/bindings.h"
#include "runtime/call/call.h"
#include "runtime/jit/code_object.h"
#include "runtime/jit/sources.h"

namespace sglk {
namespace {

template <class Body>
auto on_device(std::optional<int> gpu_index, Body body) {
  return Call::run("test hook", [&](Call& call) {
    call.expect_place("the device", place_of(gpu_index));
    return body(call);
  });
}

// `source` may include kernel sources, and defines an entry named "probe".
std::string compile_probe(const std::string& source, const Target& target) {
  const Program program{.name = "probe", .text = source, .headers = sources_included_by(source)};
  return compiler_for(target.vendor).compile(program, target);
}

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

// All of a first call but the launch.
void load_variant(std::optional<int> gpu_index, const std::string& variant) {
  on_device(gpu_index, [&](Call& call) { call.device().function(find_variant(variant)); });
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

}  // namespace

void bind_testing(py::module_& module) {
  module.def("launch_probe", launch_probe, WithoutGil());
  module.def("compile_probe", [](const std::string& source, const Target& target) {
    return py::bytes(compile_probe(source, target));
  });
  module.def("load_variant", load_variant, WithoutGil());
  module.def("pose_as", pose_as, WithoutGil());
  module.def("code_object", [](const std::string& variant, const std::string& target) {
    return py::bytes(code_object_for(find_variant(variant), describe_target(target)));
  });
}

}  // namespace sglk
