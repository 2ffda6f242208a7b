#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/ops/op_class.h"
#include "einkorn/ops/op_definition.h"
#include "einkorn/saving/json_text.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"
#include "einkorn/store/network/secrets.h"

namespace einkorn {
namespace {

void leave_out_secrets(Element& path) {
  if (auto* list = path.get<List>()) std::ranges::for_each(list->values, leave_out_secrets);
  if (path.get<String>() == nullptr && path.get<Bytes>() == nullptr) return;
  const Buffer given = Element(path).as_bytes();
  const std::string shown = network::save_path(given.view());
  if (shown != given.view()) path = make_string(shown);
}

// Replaces object arguments by their descriptions.
class Describer {
 public:
  explicit Describer(bool in_full) : in_full_(in_full) {}

  Dict describe_file(const Element& contents) {
    const ObjectArgument& argument = *ObjectArgument::in(contents);
    const bool is_loader =
        argument.definition != nullptr && argument.definition->name == "data_loader";
    const char* key = is_loader ? "data_loader" : argument.dataset ? "dataset" : "transform";
    return make_dict({{"einkorn", saved_file_version}, {key, describe(contents)}});
  }

 private:
  Element describe(Element value) {
    if (const ObjectArgument* argument = ObjectArgument::in(value))
      return describe_object(*argument);
    if (auto* dict = value.get<Dict>()) {
      for (Element& child : dict->values) child = describe(std::move(child));
    } else if (auto* list = value.get<List>()) {
      for (Element& child : list->values) child = describe(std::move(child));
    }
    return value;
  }

  Element describe_object(const ObjectArgument& argument) {
    if (argument.dataset) return describe_chain(*argument.dataset);
    if (argument.op) return describe_op(*argument.op);
    if (const auto* dict = argument.description.get<Dict>()) {
      if (argument.definition != nullptr)
        return with_arguments(make_dict({}), argument.definition->parameters, *dict);
      if (const Element* name = dict->find("placeholder")) claim_name(*name, argument);
      return with_arguments(make_dict({}), {path("url")}, *dict);
    }
    const std::optional<Dict> stored = describe_array(*argument.array);
    if (!stored) throw UnsupportedError("an array has no URL to be saved by");
    return with_arguments(make_dict({}), {path("url")}, *stored);
  }

  Dict describe_op(const Op& op) {
    const std::optional<Dict> arguments = op.parameters();
    if (!arguments) {
      throw UnsupportedError(op.name() +
                             " has no name to be saved by; use a class that is given to "
                             "register_transform or to a plug-in");
    }
    const std::string name =
        std::string(dynamic_cast<const UserOp*>(&op) != nullptr ? plugin_prefix : "") + op.name();
    const auto* definition = find_definition<OpDefinition>(name);
    return with_arguments(make_dict({{"op", name}}),
                          definition != nullptr ? definition->parameters : std::vector<Parameter>(),
                          *arguments);
  }

  void claim_name(const Element& name, const ObjectArgument& argument) {
    const std::string shown(Element(name).as_bytes().view());
    const void* thing = argument.source.get();
    if (placeholders_.try_emplace(shown, thing).first->second == thing) return;
    throw InvalidArgumentError(fmt::format("two sources are named {}", quote(shown)));
  }

  // A file leaves out a null that is the default.
  Dict with_arguments(Dict shown, const std::vector<Parameter>& parameters, const Dict& arguments) {
    for (std::size_t i = 0; i < arguments.values.size(); ++i) {
      const std::string& key = (*arguments.keys)[i];
      const auto parameter = std::ranges::find(parameters, key, &Parameter::name);
      const Element& value = arguments.values[i];
      if (parameter == parameters.end()) {
        set_field(shown, key, describe(value));
        continue;
      }
      const bool is_default =
          value.is_none() && parameter->default_value && parameter->default_value->is_none();
      if (!parameter->is_internal && (in_full_ || !is_default))
        set_field(shown, key, describe_argument(*parameter, value));
    }
    return shown;
  }

  Element describe_argument(const Parameter& parameter, Element value) {
    if (!in_full_ && (parameter.holds == Holds::path || parameter.holds == Holds::paths))
      leave_out_secrets(value);
    if (parameter.holds != Holds::keywords || value.is_none()) return describe(std::move(value));
    if (const auto* dict = value.get<Dict>())
      return with_arguments(make_dict({}), parameter.members, *dict);
    for (Element& item : value.get<List>()->values) item = describe_argument(parameter, item);
    return value;
  }

  List describe_chain(const DatasetNode& last) {
    List stages;
    for (const DatasetNode* node = &last; node != nullptr; node = node->previous()) {
      try {
        stages.values.emplace_back(describe_stage(*node));
      } catch (const Error& error) {
        throw_error(error.kind(),
                    fmt::format("the stage {}: {}", node->definition->name, error.what()));
      }
    }
    std::ranges::reverse(stages.values);
    return stages;
  }

  Dict describe_stage(const DatasetNode& node) {
    const StageDefinition& definition = *node.definition;
    Dict stage = make_dict({{"stage", definition.name}});
    if (in_full_ || node.is_stream() != is_stream_by_default(definition.name, node.previous())) {
      set_field(stage, "stream", node.is_stream());
    }
    if (in_full_) set_field(stage, "place", make_string(node.place));
    stage = with_arguments(std::move(stage), definition.parameters, node.arguments);
    if (definition.input != StageDefinition::Input::datasets) return stage;
    List datasets;
    for (const NodePtr& parent : node.parents)
      datasets.values.emplace_back(describe_chain(*parent));
    set_field(stage, "datasets", std::move(datasets));
    return stage;
  }

  bool in_full_;
  std::map<std::string, const void*> placeholders_;
};

}  // namespace

Dict describe_in_full(const Element& contents) { return Describer(true).describe_file(contents); }

std::string write_saved_file(const Element& contents) {
  return write_json_text(Describer(false).describe_file(contents)) + "\n";
}

}  // namespace einkorn
