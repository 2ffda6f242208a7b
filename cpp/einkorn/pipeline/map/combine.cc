#include "einkorn/pipeline/map/combine.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/block_shuffle.h"

namespace einkorn {

SelectStage::SelectStage(std::vector<MapStagePtr> parents, Selector selector)
    : MapStage(std::move(parents), selector.size, std::move(selector.order)),
      select_(std::move(selector.select)) {
  traits_.needs = std::max(traits_.needs, selector.needs);
  traits_.same_each_epoch &= selector.same_each_epoch;
  if (selector.needs != Needs::interpreter) pass_elements_on();
}

void SelectStage::read_run(Run run, RunContext& context) const {
  std::vector<std::pair<std::size_t, Item*>> routes;
  routes.reserve(run.size());
  for (Item& item : run) {
    try {
      const Selection selection = select_(item.index);
      if (selection.dataset >= parents().size()) {
        throw OutOfRangeError(fmt::format("select_from_datasets: there is no dataset {} among {}",
                                          selection.dataset, parents().size()));
      }
      item.index = selection.index;
      routes.emplace_back(selection.dataset, &item);
    } catch (...) {
      context.fail(item, "the selection map");
    }
  }
  std::ranges::sort(routes);
  std::vector<Item> part;
  for (std::size_t begin = 0; begin < routes.size(); begin += part.size()) {
    const std::size_t dataset = routes[begin].first;
    part.clear();
    for (std::size_t i = begin; i < routes.size() && routes[i].first == dataset; ++i) {
      part.push_back(std::move(*routes[i].second));
    }
    parents()[dataset]->read(part, context);
    for (std::size_t i = 0; i < part.size(); ++i) *routes[begin + i].second = std::move(part[i]);
  }
}

namespace {

class MixStage final : public SelectStage {
 public:
  using SelectStage::SelectStage;

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override { return index; }
};

class ConcatenateStage final : public SelectStage, public HasBlocks {
 public:
  using SelectStage::SelectStage;

  std::vector<std::int64_t> block_starts() const override {
    std::vector<std::int64_t> starts{0};
    for (const MapStagePtr& stage : parents()) {
      const std::vector<std::int64_t> own = block_starts_of(stage);
      if (own.empty() && stage->size() > 0) return {};
      const std::int64_t first = starts.back();
      for (const std::int64_t start : own) starts.push_back(first + start);
    }
    return starts;
  }
};

class ZipStage final : public MapStage {
 public:
  explicit ZipStage(const std::vector<MapStagePtr>& parents)
      : MapStage(parents, parents[0]->size(), fmt::format("zip(datasets={})", parents.size())) {}

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override { return index; }

  void read_run(Run run, RunContext& context) const override {
    for (Item& item : run) item.value = List{{}, List::Kind::tuple};
    for (const MapStagePtr& stage : parents()) {
      std::vector<Item> part(run.size());
      for (std::size_t i = 0; i < run.size(); ++i) part[i].index = run[i].index;
      stage->read(part, context);
      for (std::size_t i = 0; i < run.size(); ++i) {
        if (run[i].error) continue;
        if (part[i].error) {
          run[i] = std::move(part[i]);
        } else {
          run[i].value.get<List>()->values.push_back(std::move(part[i].value));
        }
      }
    }
  }
};

std::vector<std::int64_t> sizes_of(const std::vector<MapStagePtr>& stages) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(stages.size());
  for (const MapStagePtr& stage : stages) sizes.push_back(stage->size());
  return sizes;
}

// No weights means equal shares.
MapStagePtr build_map_mix(StageArguments& given) {
  std::vector<MapStagePtr> parents = given.maps();
  const MixSchedule schedule(parents.size(), given.get<std::vector<double>>("weights"));
  const auto sizes = sizes_of(parents);
  if (const auto empty = std::ranges::find(sizes, 0); empty != sizes.end()) {
    throw InvalidArgumentError(fmt::format("mix: dataset {} is empty", empty - sizes.begin()));
  }
  return std::make_shared<MixStage>(
      std::move(parents),
      Selector{schedule.size(sizes), "mix(weights=" + schedule.text() + ")", Needs::compute, false,
               [schedule](Index index) { return schedule.at(index); }});
}

MapStagePtr build_concatenate(StageArguments& given) {
  std::vector<MapStagePtr> parents = given.maps();
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t size : sizes_of(parents)) {
    if (size >= infinite_size - starts.back()) {
      throw InvalidArgumentError(
          fmt::format("concatenate: cannot concatenate infinite datasets, and dataset {} makes the "
                      "whole infinite",
                      starts.size() - 1));
    }
    starts.push_back(starts.back() + size);
  }
  const auto select = [starts](Index index) {
    const auto [epoch, offset] = split_epoch(index, starts.back());
    const auto part =
        static_cast<std::size_t>(std::ranges::upper_bound(starts, offset) - starts.begin()) - 1;
    return Selection{part,
                     join_epoch(epoch, starts[part + 1] - starts[part], offset - starts[part])};
  };
  return std::make_shared<ConcatenateStage>(
      std::move(parents),
      Selector{starts.back(), fmt::format("concatenate(datasets={})", starts.size() - 1),
               Needs::compute, true, select});
}

// Tuples of the elements at one index of datasets of one size.
MapStagePtr build_map_zip(StageArguments& given) {
  const std::vector<MapStagePtr> parents = given.maps();
  if (parents.empty()) throw InvalidArgumentError("zip: there are no datasets");
  for (const MapStagePtr& stage : parents) {
    if (stage->size() != parents[0]->size()) {
      throw InvalidArgumentError(
          fmt::format("zip: all datasets must have the same length, but they have {} and {}",
                      parents[0]->size(), stage->size()));
    }
  }
  return std::make_shared<ZipStage>(parents);
}

StageDefinition joining_maps(std::string name, std::vector<Parameter> parameters,
                             StageDefinition::Builder build) {
  return map_stage(std::move(name), std::move(parameters), std::move(build))
      .reading(StageDefinition::Input::datasets);
}

const Registered map_mix =
    joining_maps("mix", {list_of(number("weights")).by_default(List())}, build_map_mix)
        .with(StageDefinition::keeps_elements)
        .printed_as("MixedMapDataset");
const Registered concatenate =
    joining_maps("concatenate", {}, build_concatenate).with(StageDefinition::keeps_elements);
const Registered map_zip = joining_maps("zip", {}, build_map_zip);
const Registered select_from_datasets =
    joining_maps("select_from_datasets", {object("selection_map", Holds::callback)}, nullptr)
        .with(StageDefinition::lazy | StageDefinition::keeps_elements)
        .printed_as("SelectedMapDataset");

}  // namespace

MapStagePtr select_stage(std::vector<MapStagePtr> parents, std::int64_t size,
                         std::function<Selection(Index)> select) {
  return std::make_shared<SelectStage>(
      std::move(parents), Selector{size, fmt::format("select(length={})", size), Needs::interpreter,
                                   false, std::move(select)});
}

}  // namespace einkorn
