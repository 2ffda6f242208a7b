#include "einkorn/pipeline/execution/segment.h"

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/batching.h"

namespace einkorn {
namespace {

// A batch is made whole where the source and all the ops can do that.
bool read_stacked(const StagedSteps& work, Run members, const RunContext& context) {
  if (!work.base || !work.stacks()) return false;
  const Index first = members[0].index;
  std::optional<Element> stacked = work.read_stacked(members, context);
  for (std::size_t i = 0; i < members.size(); ++i) members[i].index = first + i;
  if (!stacked) return false;
  members[0].value = finish_stacked(std::move(*stacked), context);
  members[0].rows = static_cast<std::int32_t>(members.size());
  return true;
}

}  // namespace

Needs Segment::needs() const {
  return std::max(work.chain.needs(), has_head() ? work.base->traits().needs : Needs::compute);
}

std::vector<const Source*> Segment::sources() const {
  std::vector<const Source*> found;
  if (has_head()) work.base->list_sources(found);
  return found;
}

std::vector<std::shared_ptr<const void>> Segment::enter_sources() const {
  std::vector<std::shared_ptr<const void>> entered;
  for (const Source* source : sources()) entered.push_back(source->enter());
  return entered;
}

void Segment::run_here(Task& task, LocalStatistics& counted) const {
  RunContext context{&counted};
  const double start = now_in_seconds();
  run(task, context);
  task.seconds = now_in_seconds() - start;
}

void Segment::run(Task& task, RunContext& context) const {
  context.reseeding = task.reseeding;
  task.spent = std::vector<Item>();
  const auto count = static_cast<std::size_t>(task.count);
  if (has_head()) {
    task.items = std::vector<Item>(count);
    for (std::size_t i = 0; i < count; ++i) task.items[i].index = Index{task.first} + i;
  }
  const auto size = static_cast<std::size_t>(batch_size);
  std::vector<BatchSlots> slots;
  Run rest = task.items;
  const auto group = [&](std::size_t i) {
    return rest.subspan(i * size, std::min(size, rest.size() - i * size));
  };
  try {
    while (task.stacks && !rest.empty() && read_stacked(work, group(0), context)) {
      rest = rest.subspan(group(0).size());
    }
    slots = std::vector<BatchSlots>(task.stacks ? (rest.size() + size - 1) / size : 0);
    for (std::size_t i = 0; i < slots.size(); ++i) assign_slots(group(i), slots[i]);
    const RunFunction evaluate = [this](Run run, RunContext& own) {
      has_head() ? work.read(run, own) : work.chain.apply(run, own);
    };
    // A head that batches shares out the members of its batches.
    if (!rest.empty()) {
      records_per_input() > 1 && !task.stacks ? evaluate(rest, context)
                                              : context.split(rest, evaluate);
    }
    for (std::size_t i = 0; i < slots.size(); ++i) stack_in_advance(group(i), slots[i], context);
    for (Item& item : task.items) {
      item.slot = {};
      task.bytes += item.value.bytes();
    }
  } catch (...) {
    const auto error = capture_error();
    if (task.abandoned || (context.on_calling_thread && is_interrupt(error))) throw;
    for (Item& item : task.items) (item = Item()).error = error;
  }
}

}  // namespace einkorn
