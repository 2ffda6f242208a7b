#include "einkorn/saving/migration.h"

#include "einkorn/definition/parameters.h"
#include "einkorn/ops/loading.h"

namespace einkorn {
namespace {

void add_old_values(Dict& parameters, std::initializer_list<Field> values) {
  for (const Field& field : values) {
    const Element* given = parameters.find(field.name);
    if (given == nullptr || given->is_none()) set_field(parameters, field.name, field.value);
  }
}

// Version 1 blended every key that `nearest` did not name.
void blend_the_other_keys(std::string_view name, Dict& parameters) {
  add_old_values(parameters, {{"nearest", false}});
  Parameters given(std::string(name), parameters);
  if (parameters.at("nearest").get<bool>() != nullptr) return;
  Dict by_key = make_dict({});
  for (const std::string& key : ops::load_keys(given)) set_field(by_key, key, false);
  for (const std::string& key : given.get<ops::KeyList>("nearest")) set_field(by_key, key, true);
  set_field(parameters, "nearest", std::move(by_key));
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
  const bool resizes = name == "Resize" || name == "RandomResizedCrop";
  if (resizes) blend_the_other_keys(name, parameters);
  if (resizes || name == "CenterCrop" || name == "RandomCrop" || name == "RandomFlip") {
    add_old_values(parameters, {{"check_shapes", false}});
  }
}

}  // namespace einkorn
