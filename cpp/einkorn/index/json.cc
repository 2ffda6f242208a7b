#include "einkorn/index/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn::arrays {
namespace {

// The parser takes no bare NaN, so these pass through it as marked strings.
constexpr std::string_view bare_numbers[] = {"NaN", "Infinity", "-Infinity"};
constexpr std::string_view bare_mark = "\xef\xb7\x90";  // A code point kept for internal use.

std::string quote_bare_numbers(std::string_view text) {
  std::string quoted;
  int depth = 0;
  for (std::size_t i = 0; i < text.size();) {
    std::size_t end = i + 1;
    if (text[i] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    }
    if (text[i] == ']' || text[i] == '}') --depth;
    if ((text[i] == '[' || text[i] == '{') && ++depth > max_json_depth) {
      throw InvalidArgumentError(fmt::format("it is nested more than {} deep", max_json_depth));
    }
    const auto* bare = std::find_if(std::begin(bare_numbers), std::end(bare_numbers),
                                    [&](auto word) { return text.substr(i).starts_with(word); });
    if (bare == std::end(bare_numbers)) {
      quoted += text.substr(i, end - i);
      i = end;
    } else {
      quoted += fmt::format("\"{}{}\"", bare_mark, *bare);
      i += bare->size();
    }
  }
  return quoted;
}

void restore_bare_numbers(Json& json) {
  if (json.is_structured()) {
    for (Json& child : json) restore_bare_numbers(child);
  } else if (json.is_string() && json.get_ref<const std::string&>().starts_with(bare_mark)) {
    const std::string word = json.get<std::string>().substr(bare_mark.size());
    if (word == "NaN") json = std::nan("");
    if (word == "Infinity") json = HUGE_VAL;
    if (word == "-Infinity") json = -HUGE_VAL;
  }
}

void append_json(std::string& text, const Json& json) {
  if (json.is_structured()) {
    text += json.is_object() ? '{' : '[';
    for (auto child = json.begin(); child != json.end(); ++child) {
      if (child != json.begin()) text += ',';
      if (json.is_object()) {
        append_json(text, child.key());
        text += ':';
      }
      append_json(text, *child);
    }
    text += json.is_object() ? '}' : ']';
  } else if (json.is_number_float() && !std::isfinite(json.get<double>())) {
    const auto number = json.get<double>();
    text += std::isnan(number) ? "NaN" : (number > 0 ? "Infinity" : "-Infinity");
  } else {
    text += json.dump(-1, ' ', true, Json::error_handler_t::replace);
  }
}

bool codecs_satisfy(const Json& actual, const Json& wanted) {
  std::size_t next = 0;
  for (const Json& codec : actual) {
    const Json& name = member(codec, "name");
    if (next < wanted.size() && (wanted[next] == name || satisfies(codec, wanted[next]))) {
      ++next;
    } else if (name != "bytes" && name != "transpose" && name != "vlen-utf8" &&
               name != "vlen-bytes") {
      // A chain may be meant for the chunks inside a shard.
      return next == 0 && name == "sharding_indexed" &&
             codecs_satisfy(member(member(codec, "configuration"), "codecs"), wanted);
    }
  }
  return next == wanted.size();
}

void collect_leaves(const Json& nested, std::span<const Index> shape,
                    std::vector<const Json*>& leaves) {
  if (!shape.empty() && (!nested.is_array() || std::ssize(nested) != shape[0])) {
    refuse_json("an array", nested, "of one shape throughout");
  }
  if (shape.empty()) {
    leaves.push_back(&nested);
    return;
  }
  for (const Json& child : nested) collect_leaves(child, shape.subspan(1), leaves);
}

Json nest_leaves(const Json& leaves, std::span<const Index> shape, std::size_t& next) {
  if (shape.empty()) return leaves[next++];
  Json list = Json::array();
  for (Index i = 0; i < shape[0]; ++i) list.push_back(nest_leaves(leaves, shape.subspan(1), next));
  return list;
}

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
    if (std::any_of(values.begin(), values.end(), [&](const Json& v) { return v != usual; })) {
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
    if (!std::all_of(values.begin(), values.end(), [&](Index v) { return range.contains(v); })) {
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

SharedJson share_json(Json json) { return std::make_shared<const Json>(std::move(json)); }

Json parse_json(std::string_view text) {
  try {
    Json json = Json::parse(quote_bare_numbers(text));
    restore_bare_numbers(json);
    return json;
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    throw InvalidArgumentError(
        fmt::format("it is not JSON:{}", why.substr(why.find(']') + 1, 200)));
  }
}

std::string dump_json(const Json& json) {
  std::string text;
  append_json(text, json);
  return text;
}

void refuse_json(std::string_view name, const Json& value, std::string_view expected) {
  throw InvalidArgumentError(fmt::format("{} must be {}, and is {:.200}", name, expected,
                                         value.is_null() ? "missing or null" : dump_json(value)));
}

const Json& member(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found == object.end() ? made_once([] { return new const Json(); }) : *found;
}

void require_object(const Json& value, std::string_view name) {
  if (!value.is_object()) refuse_json(name, value, "an object");
}

void require_known_members(const Json& object, std::string_view name,
                           std::initializer_list<std::string_view> known) {
  require_object(object, name);
  for (const auto& item : object.items()) {
    if (std::find(known.begin(), known.end(), item.key()) == known.end()) {
      throw InvalidArgumentError(fmt::format("{} has no member {}", name, quote(item.key())));
    }
  }
}

Index as_integer(const Json& value, std::string_view name, Index least, Index most) {
  bool exact = value.is_number_integer() &&
               !(value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX);
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    exact = std::abs(number) < 0x1p63 && number == std::floor(number);
  }
  if (!exact || value.get<Index>() < least || value.get<Index>() > most) {
    refuse_json(name, value, fmt::format("an integer from {} to {}", least, most));
  }
  return value.get<Index>();
}

Indices as_integers(const Json& value, std::string_view name, Index least,
                    std::optional<std::size_t> size) {
  if (!value.is_array() || value.size() > max_rank || (size && value.size() != *size)) {
    refuse_json(name, value,
                size ? fmt::format("a list of {} integers", *size) : "a list of up to 32 integers");
  }
  Indices numbers;
  for (const Json& item : value) numbers.push_back(as_integer(item, name, least, infinity - 1));
  return numbers;
}

const std::string& as_string(const Json& value, std::string_view name) {
  if (!value.is_string()) refuse_json(name, value, "a string");
  return value.get_ref<const std::string&>();
}

Index integer_member(const Json& object, std::string_view name, Index fallback, Index least,
                     Index most) {
  const Json& value = member(object, name);
  return value.is_null() ? fallback : as_integer(value, name, least, most);
}

bool bool_member(const Json& object, std::string_view name, bool fallback) {
  const Json& value = member(object, name);
  if (!value.is_null() && !value.is_boolean()) refuse_json(name, value, "true or false");
  return value.is_null() ? fallback : value.get<bool>();
}

std::string string_member(const Json& object, std::string_view name, std::string_view fallback) {
  const Json& value = member(object, name);
  return value.is_null() ? std::string(fallback) : as_string(value, name);
}

bool satisfies(const Json& actual, const Json& wanted) {
  if (actual.is_array() && wanted.is_array()) {
    return std::equal(actual.begin(), actual.end(), wanted.begin(), wanted.end(), satisfies);
  }
  if (!wanted.is_object() || !(actual.is_object() || actual.is_null())) {
    return actual == wanted || dump_json(actual) == dump_json(wanted);
  }
  for (const auto& [key, value] : wanted.items()) {
    const Json& found = member(actual, key);
    const bool is_chain = key.ends_with("codecs") && found.is_array() && value.is_array();
    if (!(is_chain ? codecs_satisfy(found, value) : satisfies(found, value))) return false;
  }
  return true;
}

void merge_json(Json& target, const Json& other, std::string_view name) {
  if (target.is_object() && other.is_object()) {
    for (const auto& [key, value] : other.items()) {
      if (target.contains(key)) {
        merge_json(target[key], value, key);
      } else {
        target[key] = value;
      }
    }
    return;
  }
  const Json ours = {{name, target}};
  const Json theirs = {{name, other}};
  if (satisfies(theirs, ours)) {
    target = other;
  } else if (!satisfies(ours, theirs)) {
    throw InvalidArgumentError(
        fmt::format("{} is both {:.300} and {:.300}", name, dump_json(target), dump_json(other)));
  }
}

Indices flatten_json(const Json& nested, std::vector<const Json*>& leaves,
                     std::optional<std::size_t> rank) {
  Indices shape;
  for (const Json* level = &nested; level->is_array() && shape.size() != rank;
       level = &level->front()) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  check_rank(shape.size());
  collect_leaves(nested, shape, leaves);
  for (const Json* leaf : leaves) {
    if (!rank && leaf->is_array()) refuse_json("an array", *leaf, "of one shape throughout");
  }
  return shape;
}

Json nest_json(const Json& leaves, std::span<const Index> shape) {
  std::size_t next = 0;
  return nest_leaves(leaves, shape, next);
}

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
