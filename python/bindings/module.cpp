#include "python/bindings/bindings.h"
#include "runtime/torch/operator.h"

PYBIND11_MODULE(_runtime, module) {
  module.def("register_operators", sglk::register_operators, sglk::WithoutGil());
  sglk::bind_allreduce(module);
  sglk::bind_direct_transfers(module);
  sglk::bind_jit(module);
  sglk::bind_cache(module);
  sglk::bind_testing(module);
}
