// The bodies of the KV-cache operators that take lists of tensors.
#include <array>
#include <deque>
#include <string>
#include <vector>

#include "python/bindings/bindings.h"
#include "runtime/ops/direct_transfer.h"

namespace sglk {
namespace {

// Describes Python's tensors. A call brings one or two for each layer, and nearly all are like the one
// before, so what repeats is converted once.
class TensorReader {
 public:
  Tensor read(py::handle tensor) {
    if (py::object dtype = tensor.attr(dtype_name_); !dtype.is(dtype_)) {
      last_.dtype = dtype_named(py::str(dtype).cast<std::string>().substr(std::string_view("torch.").size()));
      last_.element_bytes = dtype.attr("itemsize").cast<int>();
      dtype_ = std::move(dtype);
    }
    read_axes(tensor.attr(shape_name_), sizes_, last_.sizes);
    read_axes(call(tensor, stride_name_), strides_, last_.strides);
    last_.data = PyLong_AsVoidPtr(call(tensor, data_ptr_name_).ptr());
    const int gpu_index = call(tensor, get_device_name_).cast<int>();
    last_.place = place_of(gpu_index < 0 ? std::nullopt : std::optional(gpu_index));
    return last_;
  }

  std::vector<Tensor> read_all(const py::sequence& tensors) {
    std::vector<Tensor> all;
    all.reserve(tensors.size());
    for (const py::object tensor : tensors) all.push_back(read(tensor));
    return all;
  }

 private:
  static py::str interned(const char* name) {
    return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
  }

  static py::object call(py::handle object, const py::str& method) {
    PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), method.ptr());
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  void read_axes(py::object found, py::object& before, std::span<const int64_t>& axes) {
    if (before && found.equal(before)) return;
    axes = axes_.emplace_back(found.cast<std::vector<int64_t>>());
    before = std::move(found);
  }

  py::str dtype_name_ = interned("dtype"), shape_name_ = interned("shape"), stride_name_ = interned("stride"),
          data_ptr_name_ = interned("data_ptr"), get_device_name_ = interned("get_device");
  py::object dtype_, sizes_, strides_;
  Tensor last_;
  std::deque<std::vector<int64_t>> axes_;  // which the tensors' spans point into
};

template <class... Scalars>
void run(const char* name, void (*body)(Call&, const DirectTransfer&, Scalars...),
         const py::sequence& sources, const py::sequence& destinations, py::handle src_indices,
         py::handle dst_indices, int64_t page_size, Scalars... scalars) {
  TensorReader reader;
  const std::array indices{reader.read(src_indices), reader.read(dst_indices)};
  const std::array pools{reader.read_all(sources), reader.read_all(destinations)};
  const py::gil_scoped_release released;
  Call::run(name, [&](Call& call) {
    body(call, {pools[0], pools[1], indices[0], indices[1], page_size}, scalars...);
  });
}

}  // namespace

void bind_direct_transfers(py::module_& module) {
  using List = const py::sequence&;
  module.def("transfer_slots",
             [](List from, List to, py::handle src_indices, py::handle dst_indices, int64_t page_size) {
               run("transfer_kv_direct", transfer_slots, from, to, src_indices, dst_indices, page_size);
             });
  module.def("load_pages", [](List from, List to, py::handle src_indices, py::handle dst_indices,
                              int64_t layer_id, int64_t page_size) {
    run("transfer_kv_per_layer_direct_pf_lf", load_pages, from, to, src_indices, dst_indices, page_size,
        layer_id);
  });
  module.def("store_pages", [](List from, List to, py::handle src_indices, py::handle dst_indices,
                               int64_t page_size) {
    run("transfer_kv_all_layer_direct_lf_pf", store_pages, from, to, src_indices, dst_indices, page_size);
  });
}

}  // namespace sglk
