// Users' functions as ops, and ops as the steps of a pipeline.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/labels.h"
#include "bindings/module.h"
#include "bindings/pipeline/generators.h"
#include "bindings/pipeline/reference.h"
#include "einkorn/pipeline/core/step.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/order/seed_sequence.h"

namespace einkorn::python {
namespace {

class PythonOp final : public Op {
 public:
  PythonOp(nb::handle owner, std::string name, Role role)
      : function_(owner, "function"), name_(std::move(name)), role_(role) {}

  std::string name() const override { return name_; }
  bool is_random() const override { return role_ == Role::random_map; }
  Role role() const override { return role_; }
  Needs needs() const override { return Needs::interpreter; }

  void apply(Element& element, OpContext& context) const override {
    in_python([&] { run(element, static_cast<StepContext&>(context)); });
  }

 private:
  void run(Element& element, StepContext& context) const {
    const nb::object function = function_.get();
    const nb::object input = to_python(element);
    const LabelKeys labels(input);
    switch (role_) {
      case Role::map:
        element = wrap(labels.mark(call(function, {input.ptr()})));
        break;
      case Role::map_with_index:
        element = wrap(
            labels.mark(call(function, {index_to_python(context.index()).ptr(), input.ptr()})));
        break;
      case Role::random_map:
        element = wrap(labels.mark(call_with_generator(function, input, context)));
        break;
      case Role::filter:
        // The function may have changed its argument, and later stages must see that.
        element = wrap(input);
        if (!nb::bool_(call(function, {input.ptr()}))) context.drop();
        break;
      case Role::flat_map:
        element = wrap_each(call(function, {input.ptr()}), labels);
        break;
    }
  }

  static nb::object call_with_generator(nb::handle function, nb::handle input,
                                        StepContext& context) {
    Philox* philox = context.philox(0);
    if (philox == nullptr) {
      const RecordMetadata* metadata = context.metadata();
      const nb::object generator = metadata != nullptr ? generator_of(*metadata) : nb::none();
      return call(function, {input.ptr(), generator.ptr()});
    }
    const LentGenerator generator(*philox);
    nb::object result = call(function, {input.ptr(), generator.get()});
    *philox = generator.state();
    return result;
  }

  static List wrap_each(nb::handle outputs, const LabelKeys& labels) {
    List list;
    for (const nb::handle output :
         call(reinterpret_cast<PyObject*>(&PyList_Type), {outputs.ptr()})) {
      list.values.push_back(wrap(labels.mark(nb::borrow(output))));
    }
    return list;
  }

  Reference function_;
  std::string name_;
  Role role_;
};

// Users' own datasets are in it too, and need not have these attributes.
struct PythonGraph {
  static std::optional<SeedWords> seed(nb::handle node) {
    const nb::object seed = nb::getattr(node, "_seed_rng_seed", nb::none());
    if (seed.is_none()) return std::nullopt;
    return nb::cast<SeedWords>(import_from("einkorn._base.random", "seed_words")(seed));
  }
  static bool adds_depth(nb::handle node) {
    return !nb::getattr(node, "_adds_depth", nb::none()).is(Py_False);
  }
  static std::vector<nb::object> parents(nb::handle node) {
    std::vector<nb::object> all;
    for (const nb::handle parent : nb::getattr(node, "_parents", nb::tuple())) {
      all.push_back(nb::borrow(parent));
    }
    return all;
  }
};

const Bindings step_bindings(Layer::pipeline, [](nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<Role>(module, "Role")
      .value("map", Role::map)
      .value("map_with_index", Role::map_with_index)
      .value("random_map", Role::random_map)
      .value("filter", Role::filter)
      .value("flat_map", Role::flat_map);

  module.def(
      "python_op",
      [](nb::handle owner, std::string name, Role role) {
        return OpHandle{std::make_shared<PythonOp>(owner, std::move(name), role)};
      },
      "owner"_a, "name"_a, "role"_a);
  module.def("make_step", [](const OpHandle& op, nb::handle for_workers) {
    return StepHandle{op.op, wrap(for_workers)};
  });
  module.def("derive_seed",
             [](nb::object dataset) { return derive_seed(std::move(dataset), PythonGraph()); });

  module.def(
      "generate_state",
      [](const SeedWords& entropy, std::size_t count) { return generate_state(entropy, count); },
      "entropy"_a, "count"_a);
  module.def(
      "permute",
      [](std::uint64_t index, std::uint64_t max, std::uint32_t seed, int rounds) {
        return Permutation(max, seed, rounds)(index);
      },
      "index"_a, "max"_a, "seed"_a, "rounds"_a);
});

}  // namespace
}  // namespace einkorn::python
