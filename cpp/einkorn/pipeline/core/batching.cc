#include "einkorn/pipeline/core/batching.h"

#include <algorithm>

#include "einkorn/pipeline/core/stack.h"

namespace einkorn {
namespace {

std::vector<Element*> values_of(Run members) {
  std::vector<Element*> values;
  values.reserve(members.size());
  for (Item& member : members) values.push_back(&member.value);
  return values;
}

void inherit_metadata(Item& batch, Run members) {
  batch.metadata = std::move(members.back().metadata);
  if (batch.metadata) batch.metadata->record_key.reset();
}

void forget_meanings(Element& tree) {
  if (auto* tensor = tree.get<Tensor>()) tensor->meaning = {};
  if (auto* dict = tree.get<Dict>()) std::ranges::for_each(dict->values, forget_meanings);
  if (auto* list = tree.get<List>()) std::ranges::for_each(list->values, forget_meanings);
}

}  // namespace

BatchForm BatchForm::of(Parameters& given) {
  BatchForm form{!given.values().at("batch_fn").is_none(), BatchPadding::of(given)};
  if (form.is_list && form.padding)
    throw InvalidArgumentError("batch: give `pad` or `batch_fn`, and not both");
  return form;
}

void assign_slots(Run members, BatchSlots& slots) {
  slots.set_size(std::ssize(members));
  std::int64_t position = 0;
  for (Item& member : members) member.slot = {&slots, position++};
}

Item make_batch(Run members, const BatchSlots* slots, const BatchForm& form,
                const RunContext& context) {
  Item batch;
  for (const Item& member : members) {
    if (!member.error) continue;
    batch.error = member.error;
    batch.origin = member.origin;
    return batch;
  }
  const double start = context.start_timing();
  try {
    if (form.is_list) {
      List list;
      for (Item& member : members) list.values.push_back(std::move(member.value));
      batch.value = std::move(list);
    } else if (form.padding) {
      batch.value = form.padding->stack(values_of(members));
    } else {
      batch.value = stack(values_of(members), slots != nullptr ? std::span(slots->buffers())
                                                               : std::span<const Buffer>());
    }
  } catch (const StackError& error) {
    batch.index = members[error.member].index;
    batch.origin = members[error.member].origin;
    context.fail(batch, "batch");
  } catch (...) {
    batch.index = members[0].index;
    context.fail(batch, "batch");
  }
  inherit_metadata(batch, members);
  context.record("batch", Needs::compute, start, {&batch, 1}, batch.error ? 1 : 0);
  return batch;
}

void stack_in_advance(Run members, const BatchSlots& slots, const RunContext& context) {
  const double start = context.start_timing();
  std::optional<Element> stacked;
  try {
    if (std::ranges::all_of(members, &Item::is_live)) {
      stacked = stack_reversibly(values_of(members), slots.buffers());
    }
  } catch (...) {
    // The caller will meet the same error when it stacks them, at the batch's place.
    Item unused;
    context.fail(unused, "batch");
  }
  if (!stacked) return;
  for (Item& member : members) member.value = {};
  members[0].value = std::move(*stacked);
  members[0].rows = static_cast<std::int32_t>(members.size());
  context.record("batch", Needs::compute, start, members.first(1), 0);
}

Element finish_stacked(Element batch, const RunContext& context) {
  forget_meanings(batch);
  context.record_stacked("batch", Needs::compute, context.start_timing(), batch, 1);
  return batch;
}

Item take_stacked(Run members) {
  Item batch;
  batch.value = std::move(members[0].value);
  batch.rows = members[0].rows;
  inherit_metadata(batch, members);
  return batch;
}

}  // namespace einkorn
