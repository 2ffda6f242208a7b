#include "einkorn/registry/stage_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/user_op.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/map/batch_stage.h"
#include "einkorn/pipeline/stream/batch_stream.h"
#include "einkorn/pipeline/stream/unroll_stream.h"

namespace einkorn {
namespace {

// In the order of Role.
constexpr std::array<std::string_view, 5> role_names{"map", "map_with_index", "random_map",
                                                     "filter", "flat_map"};

struct NodeGraph {
  static std::optional<SeedWords> seed(const DatasetNode* node) {
    return node->seed ? std::optional(node->seed->words) : std::nullopt;
  }
  static bool adds_depth(const DatasetNode* node) { return node->adds_depth; }
  static std::vector<const DatasetNode*> parents(const DatasetNode* node) {
    std::vector<const DatasetNode*> all;
    if (node->parent) all.push_back(node->parent.get());
    for (const NodePtr& other : node->joined) all.push_back(other.get());
    return all;
  }
};

Seed given_seed(StageReader& in) {
  const auto seed = in.get<Element>("seed");
  if (const auto* integer = seed.get<std::int64_t>()) return Seed::parse(std::to_string(*integer));
  if (seed.get<String>() == nullptr) in.refuse("seed", "an integer", seed);
  return Seed::parse(seed.get<String>()->buffer.view());
}

template <typename MakeStep>
void build_step(StageReader& in, MakeStep make) {
  if (in.node().is_stream) return in.build([&] { return step_stage(in.stream(), make()); });
  in.build([&] { return transform_stage(in.map(), make()); });
}

}  // namespace

std::string_view role_name(Role role) { return role_names.at(static_cast<std::size_t>(role)); }

void StageReader::join_datasets() {
  const auto datasets = get<Element>("datasets");
  const auto* list = datasets.get<List>();
  if (list == nullptr) refuse("datasets", "a list of datasets", datasets);
  for (const Element& value : list->values) {
    const NodePtr& dataset = node_.joined.emplace_back(Part::in(value)->dataset);
    if (dataset->is_stream && !node_.is_stream) {
      throw InvalidArgumentError(owner() + ": a dataset is a stream, so it needs \"stream\": true");
    }
    node_.depth = std::max(node_.depth, dataset->depth + 1);
  }
}

std::vector<MapStagePtr> StageReader::joined_maps() const {
  std::vector<MapStagePtr> stages;
  for (const NodePtr& dataset : node_.joined) stages.push_back(dataset->map);
  return stages;
}

std::vector<StreamStagePtr> StageReader::joined_streams() const {
  std::vector<StreamStagePtr> stages;
  for (const NodePtr& dataset : node_.joined) stages.push_back(dataset->as_stream());
  return stages;
}

const Part* StageReader::part(std::string_view name, bool is_required) {
  const Element value = is_required ? get<Element>(name) : get<Element>(name, {});
  const Part* found = Part::in(value);
  if (found == nullptr && (is_required || !value.is_none())) refuse(name, "an object", value);
  return found;
}

const Part* StageReader::transform(std::string_view name, Role role, bool is_required) {
  const Part* found = part(name, is_required);
  if (found != nullptr && found->op && found->op->role() != role) {
    throw WrongTypeError(fmt::format("{}: {} is a transform for `{}`", owner(), found->op->name(),
                                     role_name(found->op->role())));
  }
  return found;
}

void StageReader::resolve_seed() {
  if (!get<Element>("seed", {}).is_none()) return;
  const auto derived = derive_seed<const DatasetNode*>(&node_, NodeGraph());
  if (!derived) {
    throw InvalidArgumentError(owner() + ": it needs a seed, or a `seed` stage before it");
  }
  set("seed", make_value(*derived));
}

Seed StageReader::wide_seed() {
  resolve_seed();
  return given_seed(*this);
}

std::uint32_t StageReader::narrow_seed() {
  resolve_seed();
  return get<std::uint32_t>("seed");
}

void read_step(StageReader& in) {
  const auto role =
      static_cast<Role>(std::ranges::find(role_names, in.node().stage) - role_names.begin());
  const Part* transform = in.transform("transform", role);
  const auto seed = role == Role::random_map ? std::optional(in.wide_seed()) : std::nullopt;
  const bool takes_none = role == Role::filter && in.node().is_stream;
  build_step(in, [&] { return make_step(transform->op, seed, takes_none); });
}

void read_ignore_errors(StageReader& in) {
  build_step(in, [] { return make_step(nullptr, {}, false); });
}

void read_flat_map(StageReader& in) {
  const Part* transform = in.transform("transform", Role::flat_map);
  if (in.node().is_stream) {
    return in.build(
        [&] { return flat_map_stage(in.stream(), make_step(transform->op, {}, true), 1); });
  }
  auto fan_out = in.get<std::optional<std::int64_t>>("max_fan_out", {});
  in.build([&] {
    const auto* own = dynamic_cast<const FlatMap*>(transform->op.get());
    if (!fan_out && own != nullptr) fan_out = own->max_fan_out();
    if (!fan_out) {
      throw InvalidArgumentError(
          "flat_map: on a MapDataset it needs `max_fan_out`: the most outputs of one element");
    }
    return flat_map_stage(in.map(), make_step(transform->op, {}, false), *fan_out);
  });
}

void read_batch(StageReader& in) {
  const auto size = in.get<std::int64_t>("batch_size");
  const bool drops = in.get<bool>("drop_remainder", false);
  const Part* function = in.transform("batch_fn", Role::map, false);
  require_positive(size, "batch: batch_size");
  if (in.node().is_stream) {
    return in.build([&] {
      const StreamStagePtr stage = batch_stage(in.stream(), size, drops, function != nullptr);
      return function != nullptr ? step_stage(stage, make_step(function->op, {}, false)) : stage;
    });
  }
  in.build([&] {
    const MapStagePtr stage = batch_stage(in.map(), size, drops, function != nullptr);
    return function != nullptr ? transform_stage(stage, make_step(function->op, {}, false)) : stage;
  });
}

void read_seed(StageReader& in) {
  in.node().seed = given_seed(in);
  if (in.node().is_stream) return in.build([&] { return in.stream(); });
  in.build([&] { return in.map(); });
}

void read_placeholder(StageReader& in) {
  in.build_in_python("the dataset " + quote(in.get<std::string>("name")));
}

}  // namespace einkorn
