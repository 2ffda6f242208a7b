// The op of a flat map gives a List of at most `max_fan_out` elements. Each gets an index, and so
// does each that is missing, which is None.
#include <fmt/format.h>

#include "einkorn/pipeline/core/user_op.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

class FlatMapStage final : public MapStage {
 public:
  FlatMapStage(const MapStagePtr& lists, std::int64_t fan_out)
      : MapStage({lists}, capped_size(Index{lists->size()} * fan_out),
                 fmt::format("flat_map(max_fan_out={})", fan_out)),
        fan_out_(fan_out) {
    traits_.filters = true;
  }

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override { return index; }

  void read_run(Run run, RunContext& context) const override {
    std::vector<Item> lists;
    std::vector<std::size_t> list_of;
    for (const Item& item : run) {
      const Index index = split_epoch(item.index, fan_out_).epoch;
      if (lists.empty() || lists.back().index != index) lists.emplace_back().index = index;
      list_of.push_back(lists.size() - 1);
    }
    parent().read(lists, context);
    for (std::size_t i = 0; i < run.size(); ++i) take(lists[list_of[i]], run[i]);
  }

  void take(const Item& input, Item& item) const {
    item.origin = input.origin;
    item.error = input.error;
    item.was_sound = input.was_sound;
    item.ignored = input.ignored;
    const auto* list = input.value.get<List>();
    if (list == nullptr) return;
    const std::int64_t place = split_epoch(item.index, fan_out_).offset;
    if (std::ssize(list->values) > fan_out_) {
      item.fail(std::make_exception_ptr(InvalidArgumentError(fmt::format(
                    "flat_map: an element gave {} outputs, which exceeds the max_fan_out of {}",
                    list->values.size(), fan_out_))),
                "flat_map");
    } else if (place < std::ssize(list->values)) {
      item.value = list->values[static_cast<std::size_t>(place)];
    }
  }

  std::int64_t fan_out_;
};

MapStagePtr build_map_flat_map(StageArguments& given) {
  const Step step = given.step();
  auto fan_out = given.get<std::optional<std::int64_t>>("max_fan_out");
  const auto* own = dynamic_cast<const FlatMap*>(step.op.get());
  if (!fan_out && own != nullptr) fan_out = own->max_fan_out();
  if (!fan_out) {
    throw InvalidArgumentError(fmt::format(
        "flat_map: on a MapDataset, {} needs `max_fan_out`: the most outputs of one element",
        step.op->name()));
  }
  require_positive(*fan_out, "flat_map: max_fan_out");
  return std::make_shared<FlatMapStage>(transform_stage(given.map(), step), *fan_out);
}

const Registered map_flat_map =
    map_stage("flat_map", {transform(Role::flat_map), integer("max_fan_out").or_none()},
              build_map_flat_map)
        .printed_as("FlatMapMapDataset(transform={transform})");

}  // namespace
}  // namespace einkorn
