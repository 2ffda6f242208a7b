#include "einkorn/registry/migration.h"

#include "einkorn/pipeline/parameters.h"

namespace einkorn {
namespace {

void add_old_values(Dict& parameters, std::initializer_list<Field> values) {
  for (const Field& field : values) {
    const Element* given = parameters.find(field.name);
    if (given == nullptr || given->is_none()) set_field(parameters, field.name, field.value);
  }
}

}  // namespace

void migrate_stage_from_version_1(Dict& stage, const NodePtr& parent) {
  Parameters head("a stage", stage);
  const auto name = head.get<std::string>("stage");
  const bool is_stream = head.get<bool>("stream", is_stream_by_default(name, parent));
  if (name == "repeat") add_old_values(stage, {{"reseed_each_epoch", !is_stream}});
  if (name == "split") add_old_values(stage, {{"reseed_each_epoch", false}});
  if (name == "patches") add_old_values(stage, {{"sweeps", 1}});
  if (name == "parquet") add_old_values(stage, {{"partition_columns", false}});
}

void migrate_part_from_version_1(std::string_view name, Dict& parameters) {
  if (name == "ParquetDataSource") add_old_values(parameters, {{"partition_columns", false}});
  if (name == "TFDSDataSource") add_old_values(parameters, {{"raw_features", true}});
  if (name == "DecodeImage") {
    add_old_values(parameters, {{"orient", false}, {"strict", false}, {"dtype", "uint8"}});
  }
}

}  // namespace einkorn
