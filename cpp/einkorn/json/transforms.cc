#include "einkorn/json/transforms.h"

#include <fmt/core.h>

#include <algorithm>

namespace einkorn::arrays {
namespace {

Json bound_to_json(Index bound, bool infinite, bool implicit) {
  const Json value = infinite ? Json(bound < 0 ? "-inf" : "+inf") : Json(bound);
  return implicit ? Json::array({value}) : value;
}

Json prefixed_domain_to_json(const IndexDomain& domain, const std::string& prefix) {
  Json json = Json::object();
  Json lower = Json::array();
  Json upper = Json::array();
  Json labels = Json::array();
  for (const Dim& dim : domain) {
    lower.push_back(bound_to_json(dim.bounds.min, dim.bounds.min == -infinity, dim.implicit_lower));
    upper.push_back(
        bound_to_json(dim.bounds.end(), dim.bounds.max == infinity, dim.implicit_upper));
    labels.push_back(dim.label);
  }
  const auto put_unless_all = [&](const char* name, const Json& values, const Json& usual) {
    if (std::ranges::any_of(values, [&](const Json& v) { return v != usual; })) {
      json[prefix + name] = values;
    }
  };
  put_unless_all("inclusive_min", lower, Json::array({"-inf"}));
  put_unless_all("exclusive_max", upper, Json::array({"+inf"}));
  put_unless_all("labels", labels, "");
  if (json.empty()) json[prefix + "rank"] = domain.size();
  return json;
}

struct JsonBound {
  JsonBound(const Json& json, const std::string& name)
      : implicit(json.is_array() && json.size() == 1) {
    const Json& bound = implicit ? json[0] : json;
    if (bound != "-inf" && bound != "+inf") value = as_integer(bound, name, -infinity, INT64_MAX);
  }

  bool implicit;
  std::optional<Index> value;
};

IndexDomain prefixed_domain_from_json(const Json& json, const std::string& prefix) {
  require_object(json, "a domain or transform");
  std::optional<std::size_t> rank;
  std::string upper_name;
  for (const auto& [key, value] : json.items()) {
    if (key == "output" && !prefix.empty()) continue;
    const std::string name = key.starts_with(prefix) ? key.substr(prefix.size()) : "";
    const bool is_upper = name == "exclusive_max" || name == "inclusive_max" || name == "shape";
    if (!is_upper && name != "inclusive_min" && name != "labels" && name != "rank") {
      throw InvalidArgumentError(fmt::format("a domain or transform has no member {}", quote(key)));
    }
    if (is_upper && !upper_name.empty()) refuse_json(key, value, "the only upper bound given");
    if (is_upper) upper_name = name;
    if (name != "rank" && !value.is_array()) refuse_json(key, value, "a list");
    const std::size_t size = name == "rank" ? as_integer(value, key, 0, max_rank) : value.size();
    if (rank && *rank != size) refuse_json(key, value, fmt::format("for rank {}", *rank));
    rank = size;
  }
  if (!rank) refuse_json("a domain", json, "of a known rank");
  IndexDomain domain = unbounded_domain(*rank);
  const Json& lower = member(json, prefix + "inclusive_min");
  const Json& labels = member(json, prefix + "labels");
  for (std::size_t i = 0; i < *rank; ++i) {
    Dim& dim = domain[i];
    if (!labels.is_null()) dim.label = as_string(labels[i], "a label");
    if (!lower.is_null() || upper_name == "shape") {
      const JsonBound bound(lower.is_null() ? Json(0) : lower[i], "inclusive_min");
      dim.bounds.min = bound.value.value_or(-infinity);
      dim.implicit_lower = bound.implicit;
    }
    if (!upper_name.empty()) {
      const JsonBound bound(json[prefix + upper_name][i], upper_name);
      dim.implicit_upper = bound.implicit;
      if (bound.value && upper_name == "shape") {
        dim.bounds = Interval::sized(dim.bounds.min, *bound.value);
      } else if (bound.value) {
        dim.bounds.max = *bound.value - (upper_name == "exclusive_max" ? 1 : 0);
      }
    }
    dim.bounds = Interval::closed(dim.bounds.min, dim.bounds.max);
  }
  check_domain(domain);
  return domain;
}

Json output_to_json(const OutputMap& map) {
  Json json = Json::object();
  if (map.offset != 0) json["offset"] = map.offset;
  if (!map.is_constant() && map.stride != 1) json["stride"] = map.stride;
  if (map.dim) json["input_dimension"] = *map.dim;
  if (map.array) {
    const Indices& values = map.array->values;
    json["index_array"] = nest_json(values, map.array->shape);
    const Interval range = map.array_range;
    if (!std::ranges::all_of(values, [&](Index v) { return range.contains(v); })) {
      json["index_array_bounds"] = {bound_to_json(range.min, range.min == -infinity, false),
                                    bound_to_json(range.max, range.max == infinity, false)};
    }
  }
  return json;
}

OutputMap output_from_json(const Json& json) {
  require_known_members(
      json, "an output map",
      {"offset", "stride", "input_dimension", "index_array", "index_array_bounds"});
  OutputMap map{integer_member(json, "offset", 0, -INT64_MAX, INT64_MAX),
                integer_member(json, "stride", 1, -INT64_MAX, INT64_MAX)};
  if (json.contains("input_dimension")) {
    if (json.contains("index_array")) refuse_json("an output map", json, "of one kind");
    map.dim = as_integer(json["input_dimension"], "input_dimension", 0, max_rank);
  } else if (json.contains("index_array")) {
    std::vector<const Json*> leaves;
    IndexArray array{flatten_json(json["index_array"], leaves), {}};
    for (const Json* leaf : leaves) array.values.push_back(as_integer(*leaf, "index_array"));
    map.array = std::make_shared<IndexArray>(std::move(array));
    if (const Json& range = member(json, "index_array_bounds"); !range.is_null()) {
      if (!range.is_array() || range.size() != 2)
        refuse_json("index_array_bounds", range, "a pair");
      map.array_range =
          Interval::closed(JsonBound(range[0], "index_array_bounds").value.value_or(-infinity),
                           JsonBound(range[1], "index_array_bounds").value.value_or(infinity));
    }
  }
  return map;
}

}  // namespace

Json domain_to_json(const IndexDomain& domain) { return prefixed_domain_to_json(domain, ""); }
IndexDomain domain_from_json(const Json& json) { return prefixed_domain_from_json(json, ""); }

Json transform_to_json(const IndexTransform& transform) {
  Json json = prefixed_domain_to_json(transform.domain, "input_");
  if (!transform.has_identity_outputs()) {
    Json& outputs = json["output"] = Json::array();
    for (const OutputMap& map : transform.outputs) outputs.push_back(output_to_json(map));
  }
  return json;
}

IndexTransform transform_from_json(const Json& json) {
  IndexDomain domain = prefixed_domain_from_json(json, "input_");
  if (!json.contains("output")) return IndexTransform::identity(std::move(domain));
  if (!json["output"].is_array()) refuse_json("output", json["output"], "a list");
  std::vector<OutputMap> outputs;
  for (const Json& output : json["output"]) outputs.push_back(output_from_json(output));
  return IndexTransform::make(std::move(domain), std::move(outputs));
}

}  // namespace einkorn::arrays
