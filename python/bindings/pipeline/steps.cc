// Users' functions as ops, and ops as the steps of a pipeline.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/pipeline/generators.h"
#include "bindings/pipeline/reference.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/order/seed_sequence.h"
#include "einkorn/pipeline/step.h"

namespace einkorn::python {
namespace {

enum class Signature : std::uint8_t { map, map_with_index, random_map, filter, flat_map };

class PythonOp final : public Op {
 public:
  PythonOp(nb::handle owner, std::string name, Signature signature)
      : function_(owner, "function"), name_(std::move(name)), signature_(signature) {}

  std::string name() const override { return name_; }
  bool is_random() const override { return signature_ == Signature::random_map; }
  Needs needs() const override { return Needs::host; }

  void apply(Element& element, OpContext& context) const override {
    in_python([&] { run(element, static_cast<StepContext&>(context)); });
  }

 private:
  void run(Element& element, StepContext& context) const {
    const nb::object function = function_.get();
    const nb::object input = to_python(element);
    switch (signature_) {
      case Signature::map:
        element = wrap(call(function, {input.ptr()}));
        break;
      case Signature::map_with_index:
        element = wrap(call(function, {index_to_python(context.index()).ptr(), input.ptr()}));
        break;
      case Signature::random_map:
        element = wrap(call_with_generator(function, input, context));
        break;
      case Signature::filter:
        // The function may have changed its argument, and later stages must see that.
        element = wrap(input);
        if (!nb::bool_(call(function, {input.ptr()}))) context.drop();
        break;
      case Signature::flat_map:
        element = wrap_each(call(function, {input.ptr()}));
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

  static List wrap_each(nb::handle outputs) {
    List list;
    for (const nb::handle output :
         call(reinterpret_cast<PyObject*>(&PyList_Type), {outputs.ptr()})) {
      list.values.push_back(wrap(output));
    }
    return list;
  }

  Reference function_;
  std::string name_;
  Signature signature_;
};

StepHandle make_step(Step::Kind kind, const OpHandle* op, Step::Uses uses, const SeedWords& seed,
                     bool takes_none, std::string order, nb::handle recipe) {
  return {std::make_shared<Step>(Step{.kind = kind,
                                      .op = op != nullptr ? op->op : nullptr,
                                      .uses = uses,
                                      .key = hashed_key(seed),
                                      .takes_none = takes_none,
                                      .order = std::move(order),
                                      .recipe = wrap(recipe)})};
}

const Bindings step_bindings(Layer::pipeline, [](nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<Signature>(module, "Signature")
      .value("map", Signature::map)
      .value("map_with_index", Signature::map_with_index)
      .value("random_map", Signature::random_map)
      .value("filter", Signature::filter)
      .value("flat_map", Signature::flat_map);
  nb::enum_<Step::Kind>(module, "StepKind")
      .value("map", Step::Kind::map)
      .value("filter", Step::Kind::filter)
      .value("ignore_errors", Step::Kind::ignore_errors);
  nb::enum_<Step::Uses>(module, "StepUses")
      .value("nothing", Step::Uses::nothing)
      .value("index", Step::Uses::index)
      .value("index_generator", Step::Uses::index_generator)
      .value("record_generator", Step::Uses::record_generator);
  module.def(
      "python_op",
      [](nb::handle owner, std::string name, Signature signature) {
        return OpHandle{std::make_shared<PythonOp>(owner, std::move(name), signature)};
      },
      "owner"_a, "name"_a, "signature"_a);
  module.def("make_step", make_step, "kind"_a, "op"_a.none(), "uses"_a, "seed"_a, "takes_none"_a,
             "order"_a, "recipe"_a);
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
