// The catalogue, targets, compilers and GPUs.
#include <pybind11/stl/filesystem.h>

#include <map>

#include "python/bindings/bindings.h"
#include "runtime/compiler/compiler.h"
#include "runtime/device/gpus.h"
#include "runtime/jit/code_object.h"
#include "runtime/jit/recipe.h"
#include "runtime/operator/call.h"
#include "runtime/operator/refusal.h"
#include "runtime/operator/rehearsal.h"
#include "runtime/support/environment.h"
#include "runtime/support/library_search.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

Vendor vendor_of(bool is_amd) {
  return is_amd ? Vendor::kAmd : Vendor::kNvidia;
}

// The runtime's library, and each GPU's product, architecture, CU count and target.
auto list_gpus(bool is_amd) {
  Driver& driver = driver_for(vendor_of(is_amd));
  std::vector<std::tuple<std::string, std::string, int, Target>> gpus;
  for (int ordinal = 0; ordinal < driver.device_count(); ++ordinal) {
    const Device device(driver, ordinal);
    gpus.emplace_back(device.properties().product, device.properties().architecture, device.compute_units(),
                      device.target());
  }
  return std::pair(driver.library(), gpus);
}

void bind_targets(py::module_& module) {
  py::class_<Target>(module, "Target")
      .def_readonly("name", &Target::name)
      .def_readonly("wave_size", &Target::wave_size)
      .def_readonly("lds_bytes", &Target::lds_bytes)
      .def_readonly("topk_lds_bytes", &Target::topk_lds_bytes)
      .def_property_readonly("is_amd", [](const Target& target) { return target.vendor == Vendor::kAmd; })
      .def_property_readonly("has_matrix_unit",
                             [](const Target& target) { return target.matrix != MatrixUnit::kNone; })
      .def_property_readonly("fp8_format", [](const Target& target) {
        return target.fp8 == Fp8Format::kFnuz ? "E4M3 FNUZ" : "E4M3 OCP";
      });
  module.attr("LISTED_TARGETS") = kListedTargets;
  module.def("describe_target", describe_target);
  module.def(
      "target_of",
      [](std::optional<int> gpu_index) {
        return on_device(gpu_index, [](Call& call) { return call.target(); });
      },
      WithoutGil());
  module.def("gpus", list_gpus, WithoutGil());
}

void bind_catalogue(py::module_& module) {
  py::class_<Variant>(module, "Variant")
      .def_readonly("name", &Variant::name)
      .def_readonly("family", &Variant::family)
      .def("threads_on", &Variant::threads_on)
      .def_readonly("args_bytes", &Variant::args_bytes)
      .def_property_readonly("symbol", &Variant::symbol)
      .def_property_readonly("source", [](const Variant& variant) { return program_for(variant).text; })
      .def("dynamic_lds_limit",
           [](const Variant& variant, const Target& target) { return variant.dynamic_lds_limit(target); });
  module.def(
      "catalogue", [](std::string_view target) { return catalogue_of(describe_target(target)); },
      py::return_value_policy::reference);
}

void bind_compilers(py::module_& module) {
  py::class_<Compiler>(module, "Compiler")
      .def_property_readonly("libraries", &Compiler::libraries)
      .def_property_readonly("identity", &Compiler::identity)
      .def_property_readonly("environment", &Compiler::environment)
      .def("knows", &Compiler::knows, WithoutGil())
      .def("require", &Compiler::require, WithoutGil());
  module.def(
      "compiler", [](bool is_amd) { return &compiler_for(vendor_of(is_amd)); },
      py::return_value_policy::reference, WithoutGil());
  module.def("compile_probe", [](const std::string& source, const Target& target) {
    return py::bytes(compile_probe(source, target));
  });
  module.def("set_torch_library_folders", set_torch_library_folders, WithoutGil());
}

// All of a first call but the launch.
void load_variant(std::optional<int> gpu_index, const std::string& variant) {
  on_device(gpu_index, [&](Call& call) { call.device().preload(find_variant(variant)); });
}

// What `calls` would launch, and the problems among them that can be tuned.
auto rehearse(const py::function& calls) {
  Rehearsal rehearsal;  // NOLINT(misc-const-correctness): operators fill it
  calls();
  std::vector<std::tuple<std::string, int64_t, int>> launches;
  launches.reserve(rehearsal.launches.size());
  for (const auto& [variant, blocks, threads] : rehearsal.launches)
    launches.emplace_back(variant, blocks, threads);
  return std::pair(launches, rehearsal.problems);
}

// Without a method, the rule serves again.
void set_tuning(std::optional<int> gpu_index, const std::string& problem,
                const std::optional<std::string>& method, Doublings doublings) {
  on_device(gpu_index, [&](Call& call) {
    call.device().tunings().set(problem, method ? std::optional(Tuning{*method, doublings}) : std::nullopt);
  });
}

void trust_matrix_unit(std::optional<int> gpu_index, bool trusts) {
  on_device(gpu_index, [&](Call& call) { call.device().trust_matrix_unit(trusts); });
}

std::map<std::string, int> constants(std::optional<int> gpu_index) {
  return on_device(gpu_index, [&](Call& call) {
    std::map<std::string, int> values;
    for (const Constant* constant : all_constants())
      values.emplace(constant->name(), call.constant(*constant));
    return values;
  });
}

void set_constant(std::optional<int> gpu_index, std::string_view name, int value) {
  const auto constant = std::ranges::find(all_constants(), name, &Constant::name);
  require(constant != all_constants().end() && value > 0, name, " is ", value,
          ", expected a known constant above 0");
  on_device(gpu_index, [&](Call& call) { call.device().set_constant(**constant, value); });
}

}  // namespace

void bind_jit(py::module_& module) {
  module.def("load_variant", load_variant, WithoutGil());
  module.def("rehearse", rehearse);
  module.def("set_tuning", set_tuning, WithoutGil());
  module.def("trust_matrix_unit", trust_matrix_unit, WithoutGil());
  module.def("is_refusal", Refusal::was_thrown_with);
  module.def("constants", constants, WithoutGil());
  module.def("set_constant", set_constant, WithoutGil());
  bind_targets(module);
  bind_catalogue(module);
  bind_compilers(module);
  module.def("environment_flag", environment_flag);
  module.def("environment_seconds", environment_seconds);
  module.def("environment_text",
             [](const char* name) { return printable(environment_text(name).value_or("")); });
  module.def("expand_path", [](std::string_view source, const std::filesystem::path& text) {
    return expand_path(source, text.native());
  });
}

}  // namespace sglk
