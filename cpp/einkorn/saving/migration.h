// A file of version 1 gives the data that it gave. So where a default has changed since, or a
// parameter is new, these write in the value that does what version 1 did.
#pragma once

#include "einkorn/registry/node.h"

namespace einkorn {

// `parent` is the stage before it, if any.
void migrate_stage_from_version_1(Dict& stage, const NodePtr& parent);
// For an op, or a source, of this name.
void migrate_part_from_version_1(std::string_view name, Dict& parameters);

}  // namespace einkorn
