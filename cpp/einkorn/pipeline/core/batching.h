// Turns runs of items into batches. Stream batches and random-access batches share this.
#pragma once

#include "einkorn/pipeline/core/batch_slots.h"
#include "einkorn/pipeline/core/run_context.h"

namespace einkorn {

// Tells the members that they are expected to make up one batch, in this order.
void assign_slots(Run members, BatchSlots& slots);

// The members as one item, which has the metadata of the last. If a member failed, or they cannot
// be stacked, it has that error. With `as_list` the value is the List of theirs, for a user's
// function.
Item make_batch(Run members, const BatchSlots* slots, bool as_list, const RunContext& context);

// If no member has dropped out and the stacking can be undone, moves the values into the first
// member, stacked, and sets its `rows`.
void stack_in_advance(Run members, const BatchSlots& slots, const RunContext& context);

// The batch that stack_in_advance left in the members.
Item take_stacked(Run members);

}  // namespace einkorn
