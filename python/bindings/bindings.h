// The parts of the `sglk._runtime` module. Anything that may compile or wait releases the GIL.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runtime/operator/call.h"

namespace sglk {

namespace py = pybind11;

using WithoutGil = py::call_guard<py::gil_scoped_release>;

// Python names a place by its GPU's index, and the host by None.
inline Place place_of(std::optional<int> gpu_index) {
  return gpu_index ? Place{.kind = Place::kGpu, .index = *gpu_index} : Place{.kind = Place::kHost};
}

// Runs `body(call)` as a call on that device.
template <class Body>
auto on_device(std::optional<int> gpu_index, Body body) {
  return Call::run("sglk", [&](Call& call) {
    call.expect_place("the device", place_of(gpu_index));
    return body(call);
  });
}

void bind_allreduce(py::module_& module);
void bind_cache(py::module_& module);
void bind_direct_transfers(py::module_& module);
void bind_jit(py::module_& module);
void bind_testing(py::module_& module);

}  // namespace sglk
