#include "einkorn/registry/node.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/core/array.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/registry/stage_reader.h"

namespace einkorn {
namespace {

const StageKind* find_stage_kind(std::span<const StageKind> kinds, std::string_view name) {
  const auto found = std::ranges::find(kinds, name, &StageKind::name);
  return found != kinds.end() ? &*found : nullptr;
}

const StageKind& choose_stage_kind(const DatasetNode& node) {
  const StageKind* for_maps = find_stage_kind(map_stage_kinds(), node.stage);
  const StageKind* for_streams = find_stage_kind(stream_stage_kinds(), node.stage);
  if (for_maps == nullptr && for_streams == nullptr) {
    throw InvalidArgumentError("there is no stage " + quote(node.stage));
  }
  const StageKind* kind = node.is_stream ? for_streams : for_maps;
  const auto refuse = [&](std::string_view reason) {
    throw InvalidArgumentError(fmt::format("{}: {}", node.stage, reason));
  };
  if (kind == nullptr) refuse(node.is_stream ? "it needs random access" : "it gives a stream");
  const bool begins = kind->input == StageKind::Input::nothing;
  if (begins && node.parent) refuse("it must be the first stage");
  if (!begins && !node.parent) refuse("it cannot be the first stage");
  if (kind->input == StageKind::Input::random_access && node.parent->is_stream) {
    refuse("it needs random access, and follows a stream");
  }
  return *kind;
}

template <typename Fill>
Element make_part(Fill fill) {
  const auto part = std::make_shared<Part>();
  fill(*part);
  return OpaquePtr(part);
}

}  // namespace

StreamStagePtr DatasetNode::as_stream() const {
  return is_stream ? stream : iterate_stage(map, {}, false, {});
}

FilterLimits DatasetNode::filter_limits() const {
  std::vector<const DatasetNode*> nodes{this};
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->parent) nodes.push_back(nodes[i]->parent.get());
    for (const NodePtr& other : nodes[i]->joined) nodes.push_back(other.get());
  }
  FilterLimits limits;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->stage != "with_options") continue;
    Parameters options("with_options", (*node)->parameters);
    limits = {options.get("filter_warn_threshold_ratio", limits.warn_above),
              options.get("filter_raise_threshold_ratio", limits.fail_above)};
  }
  return limits;
}

const Part* Part::in(const Element& value) {
  const auto* opaque = value.get<OpaquePtr>();
  return opaque != nullptr ? dynamic_cast<const Part*>(opaque->get()) : nullptr;
}

Element op_part(OpPtr op) {
  if (!op) throw InvalidArgumentError("a transform is null");
  return make_part([&](Part& part) { part.op = std::move(op); });
}

Element dataset_part(NodePtr dataset) {
  return make_part([&](Part& part) { part.dataset = std::move(dataset); });
}

Element source_part(SourcePtr source, Dict description) {
  return make_part([&](Part& part) {
    part.source = std::move(source);
    part.description = std::move(description);
  });
}

Element array_part(const arrays::Array& array, Element description) {
  return make_part([&](Part& part) {
    part.array = std::make_shared<arrays::Array>(array);
    part.description = std::move(description);
  });
}

Element checked_part(Dict description) { return source_part(nullptr, std::move(description)); }

bool is_stream_by_default(std::string_view stage, const NodePtr& parent) {
  return (parent && parent->is_stream) || find_stage_kind(map_stage_kinds(), stage) == nullptr;
}

NodePtr make_node(Dict description, NodePtr parent, Mode mode, std::string place) {
  const auto node = std::make_shared<DatasetNode>();
  Parameters head("a stage", description);
  node->stage = head.get<std::string>("stage");
  node->is_stream = head.get<bool>("stream", is_stream_by_default(node->stage, parent));
  node->depth = parent ? parent->depth + 1 : 1;
  node->parent = std::move(parent);
  node->place = std::move(place);
  take_field(description, "stage");
  take_field(description, "stream");
  StageReader reader(std::move(description), *node, mode);
  choose_stage_kind(*node).read(reader);
  if (node->depth > max_stages_in_a_row) {
    throw LimitExceededError(
        fmt::format("there are more than {} stages in a row", max_stages_in_a_row));
  }
  return node;
}

void require_python(Mode mode, const std::string& what) {
  if (mode == Mode::check) return;
  throw UnsupportedError(what + " loads only under Python, with einkorn.loads");
}

}  // namespace einkorn
