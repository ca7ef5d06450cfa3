#include "runtime/torch/operator.h"

#include <cstring>
#include <deque>
#include <string>

#include "runtime/support/setup_lock.h"

namespace sglk {
namespace {

constexpr const char* kNamespace = "sgl_kernel";

struct Declaration {
  std::string name;
  const char* schema;
  BoxedFunction function;
  bool takes_tensors;
};

// Never destroyed: operators keep their names here.
std::deque<Declaration>& declarations() {
  static auto* const list = new std::deque<Declaration>;
  return *list;
}

void check(int32_t status, std::string_view what) {
  require(status == 0, "PyTorch refused to register ", what,
          ". Has another sgl_kernel been loaded into this process? See `sglk info`");
}

// PyTorch's libraries are never deleted, since that would unregister their operators.
void* library_for(const char* dispatch_key) {
  void* library = nullptr;
  check(shim().aoti_torch_library_init_impl(kNamespace, dispatch_key, "sglk", 0, &library), dispatch_key);
  return library;
}

}  // namespace

const char* declare_operator(const char* schema, BoxedFunction function, bool takes_tensors) {
  declarations().push_back({std::string(schema, std::strcspn(schema, "(")), schema, function, takes_tensors});
  return declarations().back().name.c_str();
}

void register_operators() {
  static bool registered = false;
  const auto lock = lock_setup();
  if (registered) return;

  void* schemas = nullptr;
  check(shim().aoti_torch_library_init_fragment(kNamespace, "sglk", 0, &schemas), kNamespace);
  // ROCm builds dispatch under "CUDA" too. CPU tensors are simulated, or refused with a reason.
  const std::vector<void*> by_device{library_for("CUDA"), library_for("CPU")};
  const std::vector<void*> tensorless{library_for("CompositeExplicitAutograd")};
  for (const auto& [name, schema, function, takes_tensors] : declarations()) {
    check(shim().aoti_torch_library_def(schemas, schema), name);
    for (void* library : takes_tensors ? by_device : tensorless) {
      check(shim().aoti_torch_library_impl(library, name.c_str(), function), name);
    }
  }
  registered = true;
}

}  // namespace sglk
