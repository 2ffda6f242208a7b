#include "einkorn/pipeline/graph/node.h"

#include <fmt/format.h>

namespace einkorn {
namespace {

using Input = StageDefinition::Input;

struct NodeGraph {
  static std::optional<SeedWords> seed(const DatasetNode* node) {
    if (node->definition->name != "seed" || node->arguments.at("seed").is_none()) return {};
    return Seed::of(node->arguments.at("seed")).words;
  }

  static bool adds_depth(const DatasetNode* node) {
    return (node->definition->traits & StageDefinition::adds_no_depth) == 0;
  }

  static std::vector<const DatasetNode*> parents(const DatasetNode* node) {
    std::vector<const DatasetNode*> all;
    for (const NodePtr& parent : node->parents) all.push_back(parent.get());
    return all;
  }
};

std::vector<NodePtr> take_parents(const StageDefinition& stage, Dict& arguments, NodePtr previous) {
  const auto refuse = [&](std::string_view reason) {
    throw InvalidArgumentError(fmt::format("{}: {}", stage.name, reason));
  };
  const bool begins = stage.input == Input::nothing || stage.input == Input::datasets;
  if (begins && previous) refuse("it must be the first stage");
  if (!begins && !previous) refuse("it cannot be the first stage");
  if (stage.input == Input::random_access && previous->is_stream()) {
    refuse("it needs random access, and follows a stream");
  }
  if (previous) return {std::move(previous)};
  if (stage.input == Input::nothing) return {};
  const Element datasets = take_field(arguments, "datasets");
  if (datasets.get<List>() == nullptr) refuse("\"datasets\" must be a list of datasets");
  std::vector<NodePtr> parents;
  for (const Element& dataset : datasets.get<List>()->values) {
    parents.push_back(ObjectArgument::in(dataset)->dataset);
    if (parents.back()->is_stream() && !stage.gives_stream) {
      refuse("a dataset is a stream, so it needs \"stream\": true");
    }
  }
  return parents;
}

void resolve_seed(DatasetNode& node) {
  const Parameter* seed = node.definition->find("seed");
  if (seed == nullptr || !seed->is_derived || !node.arguments.at("seed").is_none()) return;
  const auto found = derive_seed<const DatasetNode*>(&node, NodeGraph());
  if (!found) {
    throw InvalidArgumentError(node.definition->name +
                               ": it needs a seed, or a `seed` stage before it");
  }
  node.arguments.at("seed") = make_value(*found);
}

// The inputs of an interleave count too, though they are no parents.
int depth_of(const DatasetNode& node) {
  int depth = 0;
  for (const NodePtr& parent : node.parents) depth = std::max(depth, parent->depth);
  const Element* inputs = node.arguments.find("datasets");
  if (const auto* list = inputs != nullptr ? inputs->get<List>() : nullptr) {
    for (const Element& input : list->values) {
      depth = std::max(depth, ObjectArgument::in(input)->dataset->depth);
    }
  }
  if (depth < max_stages_in_a_row) return depth + 1;
  throw LimitExceededError(
      fmt::format("there are more than {} stages in a row", max_stages_in_a_row));
}

}  // namespace

const DatasetNode* DatasetNode::previous() const {
  return parents.empty() || definition->input == Input::datasets ? nullptr : parents[0].get();
}

FilterLimits DatasetNode::filter_limits() const {
  std::vector<const DatasetNode*> nodes{this};
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const NodePtr& parent : nodes[i]->parents) nodes.push_back(parent.get());
  }
  FilterLimits limits;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->definition->name != "with_options") continue;
    Parameters options("with_options", (*node)->arguments);
    limits = {options.get("filter_warn_threshold_ratio", limits.warn_above),
              options.get("filter_raise_threshold_ratio", limits.fail_above)};
  }
  return limits;
}

const StageDefinition& stage_named(std::string_view name, bool gives_stream) {
  const auto find = [&](bool is_stream) {
    const StageDefinition* stage = find_stage(name, is_stream);
    return stage != nullptr && (stage->traits & StageDefinition::internal) == 0 ? stage : nullptr;
  };
  if (const StageDefinition* stage = find(gives_stream)) return *stage;
  if (find(!gives_stream) == nullptr)
    throw InvalidArgumentError("there is no stage " + quote(name));
  throw InvalidArgumentError(
      fmt::format("{}: {}", name, gives_stream ? "it needs random access" : "it gives a stream"));
}

bool is_stream_by_default(std::string_view stage, const DatasetNode* previous) {
  return (previous != nullptr && previous->is_stream()) || find_stage(stage, false) == nullptr;
}

NodePtr make_node(const StageDefinition& definition, Dict arguments, NodePtr previous,
                  GivenBy given_by, Mode mode, std::string place) {
  const auto node = std::make_shared<DatasetNode>();
  node->definition = &definition;
  node->parents = take_parents(definition, arguments, std::move(previous));
  node->arguments = definition.check(arguments, given_by);
  node->place = std::move(place);
  node->depth = depth_of(*node);
  resolve_seed(*node);
  if (mode == Mode::check) return node;
  if (!definition.build) require_python(mode, definition.name);
  std::vector<BuiltStage> parents;
  for (const NodePtr& parent : node->parents) parents.push_back(parent->built);
  StageArguments given(definition.name, node->arguments, std::move(parents));
  node->built = definition.build(given);
  return node;
}

void require_python(Mode mode, const std::string& what) {
  if (mode == Mode::check) return;
  throw UnsupportedError(what + " loads only under Python, with einkorn.loads");
}

}  // namespace einkorn
