// The definitions of ops, sources and stages: what Python reads of them, and how it checks and
// builds.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/handles.h"
#include "bindings/interpreter.h"
#include "bindings/module.h"
#include "einkorn/ops/op_class.h"
#include "einkorn/ops/op_definition.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn::python {
namespace {

template <typename Convert>
Dict convert_fields(const nb::dict& fields, Convert convert) {
  std::vector<std::string> names;
  std::vector<Element> values;
  for (const auto& [name, value] : fields) {
    names.push_back(nb::cast<std::string>(name));
    values.push_back(convert(names.back(), value));
  }
  return {make_keys(std::move(names)), std::move(values)};
}

// Handles become object arguments, also in dicts, lists and tuples.
Element to_objects(nb::handle value) {
  if (nb::isinstance<OpHandle>(value))
    return ObjectArgument{.op = nb::cast<OpHandle>(value).op}.as_element();
  if (nb::isinstance<StepHandle>(value)) {
    const auto [op, for_workers] = nb::cast<StepHandle>(value);
    return ObjectArgument{.op = op, .for_workers = for_workers}.as_element();
  }
  if (nb::isinstance<SourceHandle>(value))
    return ObjectArgument{.source = nb::cast<SourceHandle>(value).source}.as_element();
  if (nb::isinstance<arrays::Array>(value)) {
    return ObjectArgument{
        .array = std::make_shared<arrays::Array>(nb::cast<const arrays::Array&>(value))}
        .as_element();
  }
  if (nb::isinstance<nb::dict>(value)) {
    return convert_fields(nb::borrow<nb::dict>(value),
                          [](const std::string&, nb::handle child) { return to_objects(child); });
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    return to_native(value);
  List list;
  for (const nb::handle item : value) list.values.push_back(to_objects(item));
  return list;
}

Dict to_arguments(const Definition& definition, const nb::dict& arguments,
                  Element (*convert_object)(nb::handle)) {
  return convert_fields(arguments, [&](const std::string& name, nb::handle value) {
    const Parameter* parameter = definition.find(name);
    const bool is_object =
        parameter != nullptr && parameter->is_object() && parameter->holds != Holds::keywords;
    return is_object ? convert_object(value) : to_native(value);
  });
}

// Python's objects come back as they are.
nb::any check(const Definition& definition, const nb::dict& arguments) {
  return nb::borrow<nb::any>(
      to_python(definition.check(to_arguments(definition, arguments, wrap))));
}

OpHandle make_op_from(const std::string& name, const nb::dict& arguments) {
  const Definition* definition = find_definition<OpDefinition>(name);
  return {make_named_op(name, to_arguments(definition != nullptr ? *definition : Definition(),
                                           arguments, to_objects))};
}

SourceHandle open_source(const SourceDefinition& definition, const nb::dict& checked) {
  Parameters given(definition.name, to_arguments(definition, checked, to_objects));
  return {without_gil([&] { return definition.open(given); })};
}

nb::any build_stage(const StageDefinition& definition, const nb::dict& checked,
                    const nb::list& parents, nb::handle for_workers) {
  std::vector<BuiltStage> built;
  for (const nb::handle parent : parents) {
    built.push_back(nb::isinstance<MapHandle>(parent)
                        ? BuiltStage(nb::cast<MapHandle>(parent).stage)
                        : BuiltStage(nb::cast<StreamHandle>(parent).stage));
  }
  StageArguments given(definition.name, to_arguments(definition, checked, to_objects),
                       std::move(built), wrap(for_workers));
  // Only a stage that is built at once may have to read something.
  const bool is_lazy = (definition.traits & StageDefinition::lazy) != 0 &&
                       definition.input != StageDefinition::Input::nothing;
  const BuiltStage stage =
      is_lazy ? definition.build(given) : without_gil([&] { return definition.build(given); });
  return nb::borrow<nb::any>(stage.map ? nb::cast(MapHandle{stage.map})
                                       : nb::cast(StreamHandle{stage.stream}));
}

template <typename Kind>
std::vector<const Kind*> all_of_kind() {
  return definitions_of<Kind>();
}

void bind_parameter(nb::module_& module) {
  nb::enum_<Holds> holds(module, "Holds");
  int number = 0;
  for (const char* name : {"plain", "flag", "dtype", "features", "seed", "wide_seed", "indices",
                           "path", "paths", "transform", "callback", "transforms", "source",
                           "dataset", "datasets", "arrays", "placeholder", "unsaved", "keywords"}) {
    holds.value(name, static_cast<Holds>(number++));
  }
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("annotation", &Parameter::annotation)
      .def_ro("holds", &Parameter::holds)
      .def_ro("detail", &Parameter::detail)
      .def_ro("members", &Parameter::members)
      .def_ro("takes_none", &Parameter::takes_none)
      .def_ro("may_be_absent", &Parameter::may_be_absent)
      .def_ro("is_keyword_only", &Parameter::is_keyword_only)
      .def_ro("is_variadic", &Parameter::is_variadic)
      .def_ro("is_internal", &Parameter::is_internal)
      .def_ro("is_derived", &Parameter::is_derived)
      .def_prop_ro("has_default",
                   [](const Parameter& self) { return self.default_value.has_value(); })
      .def_prop_ro("default", [](const Parameter& self) {
        return nb::borrow<nb::any>(to_python(self.default_value.value_or(Element())));
      });
}

template <int Trait>
bool has_trait(const StageDefinition& definition) {
  return (definition.traits & Trait) != 0;
}

const Bindings definition_bindings(Layer::sources, [](nb::module_& module) {
  using Stage = StageDefinition;
  bind_parameter(module);
  nb::class_<Definition>(module, "Definition")
      .def_ro("name", &Definition::name)
      .def_ro("doc", &Definition::doc)
      .def_ro("parameters", &Definition::parameters)
      .def("check", check);
  nb::class_<OpDefinition, Definition>(module, "OpDefinition")
      .def_ro("role", &OpDefinition::role)
      .def_ro("is_extended_in_python", &OpDefinition::is_extended_in_python)
      .def_prop_ro("is_native", [](const OpDefinition& self) { return self.make != nullptr; });
  nb::class_<SourceDefinition, Definition>(module, "SourceDefinition")
      .def_ro("is_extended_in_python", &SourceDefinition::is_extended_in_python)
      .def_prop_ro("is_native", [](const SourceDefinition& self) { return self.open != nullptr; })
      .def("open", open_source);
  nb::class_<Stage, Definition>(module, "StageDefinition")
      .def_ro("gives_stream", &Stage::gives_stream)
      .def_ro("printed", &Stage::printed)
      .def_prop_ro("is_native", [](const Stage& self) { return self.build != nullptr; })
      .def_prop_ro("joins", [](const Stage& self) { return self.input == Stage::Input::datasets; })
      .def_prop_ro("needs_random_access",
                   [](const Stage& self) {
                     return !self.gives_stream || self.input == Stage::Input::random_access;
                   })
      .def_prop_ro("is_first",
                   [](const Stage& self) { return self.input <= Stage::Input::datasets; })
      .def_prop_ro("is_lazy", has_trait<Stage::lazy>)
      .def_prop_ro("keeps_elements", has_trait<Stage::keeps_elements>)
      .def_prop_ro("adds_no_depth", has_trait<Stage::adds_no_depth>)
      .def_prop_ro("is_internal", has_trait<Stage::internal>)
      .def("build", build_stage, nb::arg("checked"), nb::arg("parents"),
           nb::arg("for_workers").none());
  constexpr auto kept_by_the_library = nb::rv_policy::reference;
  module.def("other_definitions", all_of_kind<Definition>, kept_by_the_library);
  module.def("op_definitions", all_of_kind<OpDefinition>, kept_by_the_library);
  module.def("source_definitions", all_of_kind<SourceDefinition>, kept_by_the_library);
  module.def("stage_definitions", all_of_kind<Stage>, kept_by_the_library);
  module.def("make_op", make_op_from);
});

}  // namespace
}  // namespace einkorn::python
