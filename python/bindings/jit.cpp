// The catalogue, targets and compilers.
#include <pybind11/stl/filesystem.h>

#include "python/bindings/bindings.h"
#include "runtime/compiler/library_search.h"
#include "runtime/jit/code_object.h"
#include "runtime/jit/recipe.h"

namespace sglk {

void bind_jit(py::module_& module) {
  module.def("set_torch_library_folders", set_torch_library_folders, WithoutGil());

  module.def("variant_names", [] {
    std::vector<std::string> names;
    for (const Variant& variant : catalogue()) names.push_back(variant.name);
    return names;
  });

  module.def(
      "prewarm",
      [](const std::string& variant, const std::string& target, const std::filesystem::path& folder) {
        return prewarm(find_variant(variant), describe_target(target), cache::Store(folder));
      },
      WithoutGil());
}

}  // namespace sglk
