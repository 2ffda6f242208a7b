#include "einkorn/saving/migration.h"

#include <algorithm>

#include "einkorn/definition/parameters.h"
#include "einkorn/ops/op_class.h"

namespace einkorn {
namespace {

using Names = std::vector<std::string>;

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
  for (const std::string& key : given.get<std::optional<Names>>("key", {}).value_or(Names()))
    set_field(by_key, key, false);
  for (const std::string& key : given.get<Names>("nearest")) set_field(by_key, key, true);
  set_field(parameters, "nearest", std::move(by_key));
}

}  // namespace

void migrate_stage_from_version_1(const StageDefinition& stage, Dict& parameters) {
  const std::string& name = stage.name;
  if (name == "repeat") add_old_values(parameters, {{"reseed_each_epoch", !stage.gives_stream}});
  if (name == "split") add_old_values(parameters, {{"reseed_each_epoch", false}});
  if (name == "patches") add_old_values(parameters, {{"sweeps", 1}});
  if (name == "parquet") add_old_values(parameters, {{"partition_columns", false}});
}

// Any but these was a user's, whatever has been built in since.
std::string op_name_from_version_1(const std::string& name) {
  constexpr std::string_view built_in[] = {
      "Cast",   "CenterCrop", "Compose",      "DecodeImage", "DecodeRaw",  "Normalize",
      "OneHot", "Pad",        "ParseExample", "RandomCrop",  "RandomFlip", "RandomResizedCrop",
      "Rename", "Resize",     "Select",       "Wrap"};
  return std::ranges::count(built_in, name) > 0 ? name : std::string(plugin_prefix) + name;
}

void migrate_part_from_version_1(std::string_view name, Dict& parameters) {
  if (name == "ParquetDataSource") add_old_values(parameters, {{"partition_columns", false}});
  if (name == "TFDSDataSource")
    add_old_values(parameters, {{"raw_features", true}, {"strict", false}});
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
