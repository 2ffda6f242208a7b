// Ops and sources, used by hand on one element or a few records.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <numpy/random/bitgen.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/sources/array_source.h"

namespace einkorn::python {
namespace {

// Draws from the caller's np.random.Generator, whose lock the caller holds.
class HandContext final : public OpContext, Random {
 public:
  HandContext(const Op& op, nb::handle capsule) : op_(op) {
    if (capsule.is_none()) return;
    generator_ = static_cast<bitgen_t*>(PyCapsule_GetPointer(capsule.ptr(), "BitGenerator"));
    if (generator_ == nullptr) throw_pending_error();
  }

  Random& random(std::size_t /*member*/) override {
    if (generator_ == nullptr) {
      throw InvalidArgumentError(op_.name() + ": a random op needs rng, a np.random.Generator");
    }
    return *this;
  }
  Tensor allocate(DType dtype, const Shape& shape) override {
    return Tensor::allocate(dtype, shape);
  }
  std::uint64_t next() override { return generator_->next_uint64(generator_->state); }

 private:
  const Op& op_;
  bitgen_t* generator_ = nullptr;
};

nb::object apply_by_hand(const OpHandle& handle, nb::handle object, nb::handle capsule) {
  HandContext context(*handle.op, capsule);
  Element element = to_native(object);
  without_gil([&] { handle.op->apply(element, context); });
  return to_python(element);
}

nb::list read_by_hand(const SourceHandle& handle, const std::vector<std::int64_t>& records) {
  std::vector<Element> values(records.size());
  std::vector<std::exception_ptr> errors(records.size());
  in_library([&] {
    const Source& source = *handle.source;
    if (source.needs() != Needs::compute) unlock_interpreter();
    std::vector<RecordRead> reads;
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (records[i] < 0 || records[i] >= source.size()) {
        throw OutOfRangeError(source.name() + ": there is no record " + std::to_string(records[i]) +
                              " among " + std::to_string(source.size()));
      }
      reads.push_back({records[i], &values[i], &errors[i]});
    }
    source.read(reads);
  });
  nb::list objects;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (errors[i]) std::rethrow_exception(errors[i]);
    objects.append(to_python(values[i]));
  }
  return objects;
}

nb::object stack_objects(const nb::list& objects) {
  std::vector<Element> values;
  for (const nb::handle object : objects) values.push_back(to_native(object));
  if (values.empty()) throw InvalidArgumentError("batch: there are no elements to stack");
  std::vector<Element*> pointers;
  pointers.reserve(values.size());
  for (Element& value : values) pointers.push_back(&value);
  return to_python(in_library([&] { return stack(pointers); }));
}

const Bindings transform_bindings(Layer::transform, [](nb::module_& module) {
  nb::class_<OpHandle>(module, "Op")
      .def_prop_ro("name", [](const OpHandle& handle) { return handle.op->name(); })
      .def_prop_ro("replaced_keys",
                   [](const OpHandle& handle) { return handle.op->replaced_keys(); })
      .def("apply", apply_by_hand, nb::arg("element").none(),
           nb::arg("capsule").none() = nb::none());
  nb::class_<SourceHandle>(module, "Source")
      .def("__len__",
           [](const SourceHandle& handle) {
             return in_library([&] { return handle.source->size(); });
           })
      .def("fingerprint",
           [](const SourceHandle& handle) {
             return in_library([&] { return handle.source->fingerprint(); });
           })
      .def("read", read_by_hand, nb::arg("records"));
  nb::class_<StepHandle>(module, "Step").doc() = "Element-wise work in a pipeline.";
  nb::class_<MapHandle>(module, "MapStage").doc() = "The native form of a MapDataset.";
  nb::class_<StreamHandle>(module, "StreamStage").doc() = "The native form of an IterDataset.";
  module.def(
      "estimate_bytes", [](nb::handle value) { return wrap(value).bytes(); },
      nb::arg("value").none());
  module.def("stack", stack_objects, nb::arg("values"));
  module.def(
      "array_source",
      [](nb::handle arrays, bool mapped, const std::vector<nb::bytes>& files,
         const std::string& fingerprint) {
        return SourceHandle{make_array_source(to_native(arrays),
                                              mapped ? Needs::blocking : Needs::compute,
                                              MappedFiles(paths_from(files)), fingerprint)};
      },
      nb::arg("arrays"), nb::arg("mapped"), nb::arg("files"), nb::arg("fingerprint"));
});

}  // namespace
}  // namespace einkorn::python
