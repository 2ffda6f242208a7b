// A file of version 1 gives the data that it gave. So where a default has changed since, or a
// parameter is new, these write in the value that does what version 1 did.
#pragma once

#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {

void migrate_stage_from_version_1(const StageDefinition& stage, Dict& parameters);
// For an op, or a source, of this name.
std::string op_name_from_version_1(const std::string& name);
void migrate_part_from_version_1(std::string_view name, Dict& parameters);

}  // namespace einkorn
