#include "einkorn/json/members.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/base/fork.h"

namespace einkorn {
namespace {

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

void collect_leaves(const Json& nested, std::span<const std::int64_t> shape,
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

Json nest_leaves(const Json& leaves, std::span<const std::int64_t> shape, std::size_t& next) {
  if (shape.empty()) return leaves[next++];
  Json list = Json::array();
  for (std::int64_t i = 0; i < shape[0]; ++i)
    list.push_back(nest_leaves(leaves, shape.subspan(1), next));
  return list;
}

}  // namespace

void refuse_json(std::string_view name, const Json& value, std::string_view expected) {
  throw InvalidArgumentError(fmt::format("{} must be {}, and is {:.200}", name, expected,
                                         value.is_null() ? "missing or null" : dump_json(value)));
}

const Json& member(const Json& object, std::string_view name) {
  return object.is_object() ? object[name] : made_once([] { return new const Json(); });
}

void require_object(const Json& value, std::string_view name) {
  if (!value.is_object()) refuse_json(name, value, "an object");
}

void require_known_members(const Json& object, std::string_view name,
                           std::initializer_list<std::string_view> known) {
  require_object(object, name);
  for (const auto& item : object.items()) {
    if (std::ranges::find(known, item.first) == known.end()) {
      throw InvalidArgumentError(fmt::format("{} has no member {}", name, quote(item.first)));
    }
  }
}

std::int64_t as_integer(const Json& value, std::string_view name, std::int64_t least,
                        std::int64_t most) {
  bool exact = value.is_number_integer() &&
               !(value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX);
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    exact = std::abs(number) < 0x1p63 && number == std::floor(number);
  }
  if (!exact || value.get<std::int64_t>() < least || value.get<std::int64_t>() > most) {
    refuse_json(name, value, fmt::format("an integer from {} to {}", least, most));
  }
  return value.get<std::int64_t>();
}

arrays::Indices as_integers(const Json& value, std::string_view name, std::int64_t least,
                            std::optional<std::size_t> size) {
  if (!value.is_array() || value.size() > arrays::max_rank || (size && value.size() != *size)) {
    refuse_json(name, value,
                size ? fmt::format("a list of {} integers", *size) : "a list of up to 32 integers");
  }
  arrays::Indices numbers;
  for (const Json& item : value)
    numbers.push_back(as_integer(item, name, least, arrays::infinity - 1));
  return numbers;
}

const std::string& as_string(const Json& value, std::string_view name) {
  if (!value.is_string()) refuse_json(name, value, "a string");
  return value.text();
}

std::int64_t integer_member(const Json& object, std::string_view name, std::int64_t fallback,
                            std::int64_t least, std::int64_t most) {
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

arrays::Indices flatten_json(const Json& nested, std::vector<const Json*>& leaves,
                             std::optional<std::size_t> rank) {
  arrays::Indices shape;
  for (const Json* level = &nested; level->is_array() && shape.size() != rank;
       level = &(*level)[0]) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  arrays::check_rank(shape.size());
  collect_leaves(nested, shape, leaves);
  for (const Json* leaf : leaves) {
    if (!rank && leaf->is_array()) refuse_json("an array", *leaf, "of one shape throughout");
  }
  return shape;
}

Json nest_json(const Json& leaves, std::span<const std::int64_t> shape) {
  std::size_t next = 0;
  return nest_leaves(leaves, shape, next);
}

}  // namespace einkorn
