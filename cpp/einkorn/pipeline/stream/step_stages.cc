// The stages that are one step on a dataset of either kind, and those that do no work at all.
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

constexpr int passes_on = StageDefinition::lazy | StageDefinition::keeps_elements;

BuiltStage add_step(const StageArguments& given, bool to_stream, Step step) {
  if (to_stream) return step_stage(given.stream(), std::move(step));
  return transform_stage(given.map(), std::move(step));
}

StageDefinition either_stage(bool is_stream, std::string name, std::vector<Parameter> parameters,
                             StageDefinition::Builder build) {
  return (is_stream ? stream_stage : map_stage)(std::move(name), std::move(parameters),
                                                std::move(build));
}

// `title` is the first part of the name that Grain prints.
StageDefinition transform_step(bool is_stream, Role role, const std::string& title) {
  std::vector<Parameter> parameters{transform(role)};
  if (role == Role::random_map) parameters.push_back(wide_seed().or_derived());
  // For ElasticIterator. See placed_stream.h.
  if (role == Role::random_map && is_stream) {
    parameters.push_back(flag("by_place").by_default(false).internal());
  }
  const auto build = [=](StageArguments& given) {
    Step step = given.step("transform", is_stream && role == Role::filter);
    step.by_place = given.get("by_place", false);
    return add_step(given, is_stream, std::move(step));
  };
  return either_stage(is_stream, std::string(role_name(role)), parameters, build)
      .with(role == Role::filter ? passes_on : StageDefinition::lazy)
      .printed_as(title + (is_stream ? "Iter" : "Map") + "Dataset(transform={transform})");
}

StageDefinition ignoring_errors(bool is_stream) {
  const auto build = [=](StageArguments& given) {
    return add_step(given, is_stream, make_step(nullptr, {}, false));
  };
  return either_stage(is_stream, "ignore_errors", {}, build).with(passes_on);
}

// Its seed is for the random stages after it.
StageDefinition seeding(bool is_stream) {
  const auto build = [=](StageArguments& given) {
    return is_stream ? BuiltStage(given.stream()) : given.map();
  };
  return either_stage(is_stream, "seed", {wide_seed().or_none()}, build).with(passes_on);
}

const Registered step_definitions[] = {
    transform_step(false, Role::map, "Map"),
    transform_step(true, Role::map, "Map"),
    transform_step(false, Role::map_with_index, "MapWithIndex"),
    transform_step(true, Role::map_with_index, "MapWithIndex"),
    transform_step(false, Role::random_map, "RandomMap"),
    transform_step(true, Role::random_map, "RandomMap"),
    transform_step(false, Role::filter, "Filter"),
    transform_step(true, Role::filter, "Filter"),
    ignoring_errors(false),
    ignoring_errors(true),
    seeding(false),
    seeding(true),
};

StreamStagePtr build_any_step(StageArguments& given) {
  if (given.object("transform") == nullptr)
    return step_stage(given.stream(), make_step(nullptr, {}, false));
  const Step step = given.step("transform", given.get<bool>("takes_none"));
  return (given.get<bool>("is_local") ? local_step_stage : step_stage)(given.stream(), step);
}

// A step in any role, as a DataLoader or a worker gives it. Without a seed, a random one draws from
// its record's generator. A local one runs on the thread that reads it, even where there are
// workers.
const Registered any_step =
    stream_stage("step",
                 {object("transform", Holds::transform).or_none(), wide_seed().or_none(),
                  flag("takes_none").by_default(false), flag("is_local").by_default(false)},
                 build_any_step)
        .with(StageDefinition::lazy | StageDefinition::internal);

// One that is left out does not hide an earlier stage's.
const Registered with_options =
    stream_stage("with_options",
                 {number("filter_warn_threshold_ratio").or_none().or_absent(),
                  number("filter_raise_threshold_ratio").or_none().or_absent()},
                 &StageArguments::stream)
        .with(passes_on);

}  // namespace
}  // namespace einkorn
