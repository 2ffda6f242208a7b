#include "einkorn/pipeline/graph/stage_definition.h"

#include <fmt/format.h>

#include "einkorn/pipeline/core/padding.h"
#include "einkorn/pipeline/graph/planner.h"

namespace einkorn {
namespace {

Shard checked_shard(const std::string& stage, const Shard& shard) {
  if (shard.index < shard.count) return shard;
  throw InvalidArgumentError(
      fmt::format("{}: there is no shard {} of {}", stage, shard.index, shard.count));
}

}  // namespace

StreamStagePtr BuiltStage::as_stream() const {
  return stream ? stream : iterate_stage(map, {}, false, {});
}

std::vector<MapStagePtr> StageArguments::maps() const {
  std::vector<MapStagePtr> stages;
  for (const BuiltStage& parent : parents_) stages.push_back(parent.map);
  return stages;
}

std::vector<StreamStagePtr> StageArguments::streams() const {
  std::vector<StreamStagePtr> stages;
  for (const BuiltStage& parent : parents_) stages.push_back(parent.as_stream());
  return stages;
}

const ObjectArgument* StageArguments::object(std::string_view name) const {
  return ObjectArgument::in(values().at(name));
}

Step StageArguments::step(std::string_view transform, bool takes_none) {
  std::optional<Seed> seed;
  if (const Element* given = values().find("seed"); given != nullptr && !given->is_none()) {
    seed = Seed::of(*given);
  }
  const ObjectArgument& argument = *object(transform);
  Step step = make_step(argument.op, seed, takes_none);
  step.for_workers = argument.for_workers;
  return step;
}

Shard StageArguments::shard() {
  return checked_shard(owner(), {get<std::int64_t>("shard_index"), get<std::int64_t>("shard_count"),
                                 get<bool>("drop_remainder")});
}

std::vector<Shard> StageArguments::shards() {
  std::vector<Shard> taken;
  for (const auto& pair : get<std::vector<std::vector<std::int64_t>>>("shards")) {
    taken.push_back(checked_shard(owner(), {pair[0], pair[1]}));
  }
  return taken;
}

StageDefinition StageDefinition::reading(Input kind) const {
  StageDefinition copy = *this;
  copy.input = kind;
  return copy;
}

StageDefinition StageDefinition::with(int more_traits) const {
  StageDefinition copy = *this;
  copy.traits |= more_traits;
  return copy;
}

StageDefinition StageDefinition::printed_as(std::string format) const {
  StageDefinition copy = *this;
  copy.printed = std::move(format);
  return copy;
}

StageDefinition map_stage(std::string name, std::vector<Parameter> parameters,
                          StageDefinition::Builder build) {
  return {{std::move(name), std::move(parameters)},
          false,
          StageDefinition::Input::random_access,
          std::move(build)};
}

StageDefinition stream_stage(std::string name, std::vector<Parameter> parameters,
                             StageDefinition::Builder build) {
  return {{std::move(name), std::move(parameters)},
          true,
          StageDefinition::Input::any,
          std::move(build)};
}

const StageDefinition* find_stage(std::string_view name, bool gives_stream) {
  for (const auto* stage : definitions_of<StageDefinition>(name)) {
    if (stage->gives_stream == gives_stream) return stage;
  }
  return nullptr;
}

Parameter transform(Role role, std::string name) {
  Parameter parameter = object(std::move(name), Holds::transform, std::string(role_name(role)));
  parameter.read = [read = parameter.read, role](const Element& value) {
    const ObjectArgument* given = ObjectArgument::in(value);
    if (given != nullptr && given->op && given->op->role() != role) {
      throw WrongTypeError(fmt::format("{} is a transform for `{}`", given->op->name(),
                                       role_name(given->op->role())));
    }
    return read(value);
  };
  return parameter;
}

std::vector<Parameter> batch_parameters() {
  return padding_parameters(
      {integer("batch_size").at_least(1), flag("drop_remainder").by_default(false),
       transform(Role::map, "batch_fn").or_none()},
      false);
}

std::vector<Parameter> read_parameters(std::vector<Parameter> more) {
  const ReadOptions defaults;
  more.insert(more.begin(),
              {integer("num_threads").at_least(0).by_default(defaults.threads),
               integer("prefetch_buffer_size").at_least(0).by_default(defaults.buffer_size),
               integer("prefetch_buffer_bytes").at_least(0).or_none()});
  return more;
}

std::vector<Parameter> repeat_parameters() {
  return {integer("num_epochs").at_least(1).or_none(), flag("reseed_each_epoch").or_none()};
}

std::vector<Parameter> shard_parameters() {
  return {integer("shard_index").at_least(0), integer("shard_count").at_least(1),
          flag("drop_remainder").by_default(false)};
}

Parameter source_shards() {
  constexpr std::size_t most_shards = 64;
  Parameter parameter = list_of(list_of(integer("shards").at_least(0), {2})).by_default(List());
  parameter.expected = fmt::format("up to {} of [index, count]", most_shards);
  parameter.read = [read = parameter.read](const Element& value) {
    const auto* list = value.get<List>();
    return list != nullptr && list->values.size() <= most_shards ? read(value) : std::nullopt;
  };
  return parameter;
}

std::size_t count_shards_by_parts(std::int64_t parts, const std::vector<Shard>& shards) {
  std::size_t count = 0;
  while (count < shards.size() && parts >= shards[count].count)
    parts = shards[count++].share_of(parts);
  return count;
}

}  // namespace einkorn
