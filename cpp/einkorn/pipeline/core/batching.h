// Turns runs of items into batches. Stream batches and random-access batches share this.
#pragma once

#include "einkorn/pipeline/core/batch_slots.h"
#include "einkorn/pipeline/core/padding.h"
#include "einkorn/pipeline/core/run_context.h"

namespace einkorn {

// How elements become a batch. By default they are stacked as they are.
struct BatchForm {
  // For a stage that has batch_parameters.
  static BatchForm of(Parameters& given);
  bool is_plain() const { return !is_list && !padding; }

  bool is_list = false;  // The List of their values, for a user's function.
  std::shared_ptr<const BatchPadding> padding = nullptr;
};

// Tells the members that they are expected to make up one batch, in this order.
void assign_slots(Run members, BatchSlots& slots);

// The members as one item, which has the metadata of the last. If a member failed, or they cannot
// be stacked, it has that error.
Item make_batch(Run members, const BatchSlots* slots, const BatchForm& form,
                const RunContext& context);

// If no member has dropped out and the stacking can be undone, moves the values into the first
// member, stacked, and sets its `rows`.
void stack_in_advance(Run members, const BatchSlots& slots, const RunContext& context);

// Makes a batch of what MapStage::read_stacked gave.
Element finish_stacked(Element batch, const RunContext& context);

// The batch that stack_in_advance left in the members.
Item take_stacked(Run members);

}  // namespace einkorn
