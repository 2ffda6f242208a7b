#include "einkorn/pipeline/map/batch_stage.h"

#include <fmt/core.h>

#include <cmath>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

// Grain rounds up in floating point, which shows in the length of an endless dataset.
std::int64_t count_batches(std::int64_t elements, std::int64_t batch_size, bool drop_remainder) {
  if (drop_remainder) return elements / batch_size;
  const auto quotient = static_cast<double>(static_cast<long double>(elements) / batch_size);
  return capped_size(static_cast<Index>(std::ceil(quotient)));
}

class BatchStage final : public MapStage {
 public:
  BatchStage(const MapStagePtr& parent, std::int64_t batch_size, bool drop_remainder,
             const BatchForm& form)
      : MapStage(
            {parent}, count_batches(parent->size(), batch_size, drop_remainder),
            fmt::format("batch(size={}{})", batch_size, drop_remainder ? ", drop_remainder" : "")),
        batch_size_(batch_size),
        form_(form) {
    traits_.records_per_element *= static_cast<double>(batch_size);
  }

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override {
    return index / batch_size_;
  }

  void read_run(Run run, RunContext& context) const override {
    while (!run.empty() && read_whole(run[0], context)) run = run.subspan(1);
    if (!run.empty()) stack_members(run, context);
  }

  void add_members(const Item& item, std::vector<Item>& members) const {
    const std::int64_t elements = parent().size();
    const auto [epoch, batch] = split_epoch(item.index, size());
    const Index first = Index{batch} * batch_size_;
    for (Index i = first; i < std::min<Index>(first + batch_size_, elements); ++i) {
      members.emplace_back().index = join_epoch(epoch, elements, i);
    }
  }

  std::vector<Item> room_for(std::size_t batches) const {
    std::vector<Item> members;
    members.reserve(batches * static_cast<std::size_t>(std::min(batch_size_, parent().size())));
    return members;
  }

  bool read_whole(Item& item, const RunContext& context) const {
    if (!form_.is_plain() || !parent().traits().stacks) return false;
    std::vector<Item> members = room_for(1);
    add_members(item, members);
    auto stacked = members.empty() ? std::nullopt : parent().read_stacked(members, context);
    if (stacked) item.value = finish_stacked(std::move(*stacked), context);
    return stacked.has_value();
  }

  void stack_members(Run run, RunContext& context) const {
    std::vector<Item> members = room_for(run.size());
    std::vector<std::size_t> starts{0};
    for (const Item& item : run) {
      add_members(item, members);
      starts.push_back(members.size());
    }
    const auto members_of = [&](std::size_t i) {
      return Run(members).subspan(starts[i], starts[i + 1] - starts[i]);
    };
    std::vector<BatchSlots> slots(run.size());
    for (std::size_t i = 0; i < run.size() && form_.is_plain(); ++i)
      assign_slots(members_of(i), slots[i]);

    context.split(members, [this](Run piece, RunContext& own) { parent().read(piece, own); });
    for (std::size_t i = 0; i < run.size(); ++i) {
      if (members_of(i).empty()) {
        run[i].fail(std::make_exception_ptr(OutOfRangeError("batch: the index is past the data")),
                    "batch");
      } else {
        run[i] = make_batch(members_of(i), &slots[i], form_, context);
      }
    }
  }

  std::int64_t batch_size_;
  BatchForm form_;
};

}  // namespace

MapStagePtr batch_stage(const MapStagePtr& parent, std::int64_t batch_size, bool drop_remainder,
                        const BatchForm& form) {
  if (parent->traits().filters) {
    throw InvalidArgumentError(
        "`MapDataset.batch` can not follow `MapDataset.filter`, `flat_map` or `ignore_errors`, "
        "which "
        "can discard elements; call `to_iter_dataset()` before `batch`");
  }
  return std::make_shared<BatchStage>(parent, batch_size, drop_remainder, form);
}

namespace {

BuiltStage build_map_batch(StageArguments& given) {
  const bool has_function = given.object("batch_fn") != nullptr;
  const MapStagePtr batches = batch_stage(given.map(), given.get<std::int64_t>("batch_size"),
                                          given.get<bool>("drop_remainder"), BatchForm::of(given));
  return has_function ? transform_stage(batches, given.step("batch_fn")) : batches;
}

const Registered map_batch =
    map_stage("batch", batch_parameters(), build_map_batch)
        .printed_as("BatchMapDataset(batch_size={batch_size}, drop_remainder={drop_remainder})");

}  // namespace
}  // namespace einkorn
