// Writing a transaction's changes to stores of any kind.
#pragma once

#include "einkorn/store/transaction/changes.h"

namespace einkorn {

// Throws a StaleReadError if one does not hold now.
void check_conditions(std::span<const Condition> conditions);

// The changes to files are made in one step, and so are those to memory and those to one OCDBT
// store. Any other store's are made a key at a time, once every condition has been seen to hold.
void commit_plan(CommitPlan plan);

}  // namespace einkorn
