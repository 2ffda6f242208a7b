#include "einkorn/array/open/spec.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/formats/image_file.h"
#include "einkorn/array/views/views.h"
#include "einkorn/json/pointer.h"
#include "einkorn/json/transforms.h"
#include "einkorn/store/open/context.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/open/url.h"

namespace einkorn::arrays {
namespace {

constexpr std::string_view general_members[] = {"driver", "context",   "dtype",
                                                "rank",   "transform", "schema"};
constexpr std::string_view stored_members[] = {"kvstore",
                                               "path",
                                               "open",
                                               "create",
                                               "delete_existing",
                                               "assume_metadata",
                                               "assume_cached_metadata",
                                               "recheck_cached",
                                               "recheck_cached_data",
                                               "recheck_cached_metadata",
                                               "fill_missing_data_reads",
                                               "store_data_equal_to_fill_value"};

// Whether the driver's kvstore may name a file, and not a folder.
bool takes_file(std::string_view driver) {
  return driver == "auto" || driver == "json" || find_image_driver(driver) != nullptr;
}

// "file:///data/|zarr3:" and the like.
Json spec_from_url(const std::string& text) {
  if (const std::size_t last = text.rfind('|');
      last != text.npos && text.find("://") < last && text.compare(last, 6, "|cast:") == 0) {
    return {{"driver", "cast"}, {"base", text.substr(0, last)}, {"dtype", text.substr(last + 6)}};
  }
  const std::size_t bar =
      text.find("://") == std::string::npos ? std::string::npos : end_of_store_url(text);
  Json spec = {{"driver", "auto"}, {"kvstore", kvstore_spec_of_url(text.substr(0, bar))}};
  if (bar == std::string::npos) return spec;
  const std::string adapter = text.substr(bar + 1);
  const std::size_t colon = adapter.find(':');
  const std::string driver = adapter.substr(0, colon);
  if (adapter.find('|') != std::string::npos ||
      (!takes_file(driver) && find_format(driver) == nullptr)) {
    throw UnsupportedError(fmt::format("the URL's part {} is not supported", quote(adapter)));
  }
  spec["driver"] = driver;
  if (colon != std::string::npos)
    spec[driver == "json" ? "json_pointer" : "path"] =
        parse_url("memory://" + adapter.substr(colon + 1)).path;
  return spec;
}

std::vector<std::string_view> own_members(const std::string& driver) {
  if (driver == "array") return {"array"};
  if (driver == "cast") return {"base"};
  if (driver == "downsample") return {"base", "downsample_factors", "downsample_method"};
  if (driver == "stack") return {"layers"};
  const ArrayFormat* format = find_format(driver);
  if (format == nullptr && !takes_file(driver)) {
    std::string stored;
    for (const ArrayFormat* known : stored_formats()) stored += fmt::format("{}, ", known->name());
    for (const auto& image : image_drivers()) stored += image.driver + ", ";
    throw UnsupportedError(
        fmt::format("the driver {} is not supported; the drivers are {}auto, json, array, cast, "
                    "downsample and stack",
                    quote(driver), stored));
  }
  std::vector<std::string_view> members(std::begin(stored_members), std::end(stored_members));
  if (driver == "json") members.emplace_back("json_pointer");
  if (const auto* image = find_image_driver(driver)) {
    for (const auto& item : image->members.items()) members.emplace_back(item.first);
  }
  if (format != nullptr) std::ranges::copy(format->spec_members(), std::back_inserter(members));
  return members;
}

void put_driver_schema(Json& spec, const Schema& schema) {
  Json json = schema.to_json();
  if (schema.dtype) spec["dtype"] = schema.dtype->name;
  spec.erase("rank");
  if (schema.rank && !spec.contains("transform") && !schema.domain) spec["rank"] = *schema.rank;
  json.erase("dtype");
  json.erase("rank");
  spec["schema"] = json;
  if (json.empty()) spec.erase("schema");
}

// Nothing unless the spec has all of the metadata.
std::optional<StoredArray> complete_array_of(const ArrayFormat& format, const Json& spec,
                                             const Schema& schema) {
  try {
    StoredArray array = format.parse(format.create(nullptr, spec, schema), spec);
    // Otherwise a part of it was only chosen by default.
    if (satisfies(spec, *array.spec)) return array;
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// What the spec alone says of the array.
Schema describe_stored(const ArrayFormat& format, const Json& spec, const Schema& schema) {
  if (const auto array = complete_array_of(format, spec, schema)) return array->full_schema();
  Schema known = Schema::from_json(format.describe(spec, schema));
  // The format has taken these in, and knows better which bounds can move.
  Schema rest = schema;
  if (known.domain) rest.domain.reset();
  rest.codec = nullptr;
  known.merge(rest);
  return known;
}

// Unless the spec gives one, the domain is the smallest that holds all the layers.
Schema stack_schema(const Json& layers, const Schema& given) {
  Schema schema;
  std::optional<IndexDomain> hull;
  bool is_known = !given.domain;
  for (const Json& layer : layers) {
    Schema own = spec_schema(layer);
    Schema shared;
    shared.dtype = own.dtype;
    shared.rank = own.rank;
    schema.merge(shared);
    is_known = is_known && own.domain;
    if (!is_known) continue;
    if (!hull) hull = own.domain;
    for (std::size_t i = 0; i < hull->size(); ++i) {
      Dim& dim = (*hull)[i] = (*hull)[i].hull((*own.domain)[i]);
      dim.implicit_lower = dim.implicit_upper = false;
    }
  }
  if (is_known && hull) schema.set_domain(*hull);
  return schema;
}

// With what the format's own metadata adds.
Schema known_driver_schema(const Json& spec) {
  Schema schema = driver_schema(spec);
  if (const ArrayFormat* format = find_format(spec["driver"].text()))
    return describe_stored(*format, spec, schema);
  Schema more;
  if (spec["driver"] == "cast") {
    more = spec_schema(member(spec, "base"));
    more.dtype.reset();
    more.fill_value = nullptr;
  } else if (spec["driver"] == "downsample") {
    more =
        downsampled_schema(spec_schema(member(spec, "base")),
                           as_integers(member(spec, "downsample_factors"), "downsample_factors", 1),
                           as_string(member(spec, "downsample_method"), "downsample_method"));
  } else if (spec["driver"] == "stack") {
    more = stack_schema(member(spec, "layers"), schema);
  } else if (find_image_driver(spec["driver"].text()) != nullptr) {
    more = Schema::from_json({{"domain", {{"inclusive_min", {0, 0, 0}}}}});
  } else if (spec["driver"] == "array" && schema.dtype) {
    more.set_domain(domain_of_shape(
        NdArray::from_json(*schema.dtype, member(spec, "array"), schema.rank).shape));
  }
  schema.merge(more);
  return schema;
}

// Maps the driver's coordinates to a view's, as far as a chunk layout and units depend on that.
IndexTransform invert_for_constraints(const IndexTransform& view) {
  IndexTransform inverse{unbounded_domain(view.outputs.size()),
                         std::vector(view.rank(), OutputMap::constant(0))};
  for (std::size_t out = 0; out < view.outputs.size(); ++out) {
    const OutputMap& map = view.outputs[out];
    if (map.is_constant()) continue;
    if (!map.dim || std::abs(map.stride) != 1 || inverse.outputs[*map.dim].dim) {
      throw UnsupportedError(
          "a chunk layout or units cannot be added to a spec that has strides, a diagonal or index "
          "arrays");
    }
    inverse.outputs[*map.dim] =
        OutputMap::of_dim(out, checked_affine(0, -map.stride, map.offset), map.stride);
  }
  return inverse;
}

}  // namespace

Json normalize_spec(const Json& given) {
  Json spec = given.is_string() ? spec_from_url(given.text()) : given;
  require_object(spec, "a spec");
  std::string driver = as_string(member(spec, "driver"), "a spec's driver");
  if (const ArrayFormat* format = find_format(driver)) spec["driver"] = driver = format->name();
  const std::vector<std::string_view> own = own_members(driver);
  for (const auto& item : spec.items()) {
    const std::string& key = item.first;
    if (std::ranges::count(general_members, key) + std::ranges::count(own, key) == 0 &&
        !Context::is_resource_name(key)) {
      throw InvalidArgumentError(fmt::format("a {} spec has no member {}", driver, quote(key)));
    }
  }
  if (spec.contains("kvstore")) {
    Json& kvstore = spec["kvstore"] = normalize_kvstore_spec(spec["kvstore"]);
    std::string path =
        join_path(string_member(kvstore, "path", ""), string_member(spec, "path", ""));
    if (!path.empty() && !path.ends_with('/') && !takes_file(driver)) path += '/';
    if (!path.empty()) kvstore["path"] = path;
    spec.erase("path");
  }
  if (spec.contains("base")) spec["base"] = normalize_spec(spec["base"]);
  if (driver == "json") {
    if (JsonPointer(string_member(spec, "json_pointer", "")).text().empty())
      spec.erase("json_pointer");
    Schema schema = driver_schema(spec);
    schema.merge(Schema::from_json({{"dtype", "json"}, {"rank", 0}}));
    put_driver_schema(spec, schema);
  }
  if (spec.contains("transform"))
    spec["transform"] = transform_to_json(transform_from_json(spec["transform"]));
  put_driver_schema(spec, driver_schema(spec));
  return spec;
}

Schema driver_schema(const Json& spec) {
  Schema schema = spec.contains("schema") ? Schema::from_json(spec["schema"]) : Schema();
  Json beside = Json::object();
  if (spec.contains("dtype")) beside["dtype"] = spec["dtype"];
  if (spec.contains("transform")) {
    beside["rank"] = transform_from_json(spec["transform"]).outputs.size();
  } else if (spec.contains("rank")) {
    beside["rank"] = spec["rank"];
  }
  schema.merge(Schema::from_json(beside));
  return schema;
}

Json update_spec(const Json& given, const Json& options) {
  Json spec = normalize_spec(given);
  for (const auto& [key, value] : options.items()) {
    if (key == "schema") continue;
    if (key == "kvstore" && spec.contains(key))
      throw InvalidArgumentError("the spec has a kvstore already");
    if (spec.contains("base")) {
      spec["base"] = update_spec(spec["base"], {{key, value}});
    } else if (spec.contains("layers")) {
      for (Json& layer : spec["layers"]) layer = update_spec(layer, {{key, value}});
    } else if (spec["driver"] != "array") {
      spec[key] = value;
    }
  }
  if (options.contains("schema")) {
    Schema added = Schema::from_json(options["schema"]);
    if (spec.contains("transform") &&
        !transform_from_json(spec["transform"]).has_identity_outputs()) {
      spec_schema(spec).merge(added);
      if (!added.units.empty() || options["schema"].contains("chunk_layout")) {
        added = added.through(invert_for_constraints(transform_from_json(spec["transform"])));
      }
      added.rank.reset();
      added.domain.reset();
    }
    Schema schema = driver_schema(spec);
    schema.merge(added);
    put_driver_schema(spec, schema);
  }
  return normalize_spec(spec);
}

std::optional<IndexTransform> spec_transform(const Json& given) {
  const Json spec = normalize_spec(given);
  if (spec.contains("transform")) return transform_from_json(spec["transform"]);
  const Schema schema = known_driver_schema(spec);
  return schema.domain ? std::optional(IndexTransform::identity(*schema.domain)) : std::nullopt;
}

Schema spec_schema(const Json& given) {
  const Json spec = normalize_spec(given);
  const Schema schema = known_driver_schema(spec);
  return spec.contains("transform") ? schema.through(transform_from_json(spec["transform"]))
                                    : schema;
}

Json spec_with_defaults(const Json& given) {
  Json spec = normalize_spec(given);
  const Schema schema = driver_schema(spec);
  spec["schema"] = schema.to_json();
  spec.emplace("context", Json::object());
  if (spec.contains("base")) spec["base"] = spec_with_defaults(spec["base"]);
  if (spec.contains("layers")) {
    for (Json& layer : spec["layers"]) layer = spec_with_defaults(layer);
  }
  if (!spec.contains("base")) spec.emplace("data_copy_concurrency", "data_copy_concurrency");
  const ArrayFormat* format = find_format(spec["driver"].text());
  if (spec.contains("kvstore")) spec["kvstore"] = kvstore_spec_with_defaults(spec["kvstore"]);
  const auto* image = find_image_driver(spec["driver"].text());
  const Json own = image != nullptr ? image->members : Json::object();
  for (const auto& [name, value] : own.items()) {
    if (!value.is_null()) spec.emplace(name, value);
  }
  if (spec["driver"] == "json") spec.emplace("json_pointer", "");
  if (spec["driver"] == "json" || image != nullptr) {
    spec.emplace("cache_pool", "cache_pool");
    spec.emplace("recheck_cached_data", spec.value("recheck_cached", Json("open")));
  }
  if (format == nullptr) return spec;
  if (const auto array = complete_array_of(*format, spec, schema)) {
    spec.update(*array->spec_with_defaults);
  }
  if (format->spec_members()[0] == "metadata") spec.emplace("metadata", Json::object());
  spec.emplace("cache_pool", "cache_pool");
  spec.emplace("recheck_cached_data", spec.value("recheck_cached", Json(true)));
  spec.emplace("recheck_cached_metadata", spec.value("recheck_cached", Json("open")));
  spec.emplace("fill_missing_data_reads", true);
  for (const char* name : {"delete_existing", "assume_metadata", "assume_cached_metadata",
                           "store_data_equal_to_fill_value"}) {
    spec.emplace(name, false);
  }
  return spec;
}

std::string spec_url(const Json& spec) {
  const bool is_whole =
      !spec.contains("transform") || transform_from_json(spec["transform"]).has_identity_outputs();
  if (spec["driver"] == "cast" && is_whole && spec.contains("dtype")) {
    return fmt::format("{}|cast:{}", spec_url(spec["base"]), spec["dtype"].text());
  }
  if (!spec.contains("kvstore") || !is_whole || spec.contains("field") || spec.contains("page") ||
      spec.value("scale_index", Json(0)) != 0) {
    throw UnsupportedError("only a whole stored array has a URL");
  }
  const std::string& driver = spec["driver"].text();
  const ArrayFormat* format = find_format(driver);
  return fmt::format("{}|{}:{}", kvstore_url(spec["kvstore"]),
                     format != nullptr ? format->url_name() : driver,
                     escape_path(string_member(spec, "json_pointer", "")));
}

}  // namespace einkorn::arrays
