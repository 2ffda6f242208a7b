// JSON as specs and metadata use it. A value of the wrong form is an InvalidArgumentError that
// names the member.
#pragma once

#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "einkorn/index/transform.h"

namespace einkorn::arrays {

using Json = nlohmann::json;

// Null stands for a value that is not known.
using SharedJson = std::shared_ptr<const Json>;
SharedJson share_json(Json json);

inline constexpr int max_json_depth = 200;

// Both also take the bare NaN, Infinity and -Infinity that Python writes.
Json parse_json(std::string_view text);
std::string dump_json(const Json& json);

[[noreturn]] void refuse_json(std::string_view name, const Json& value, std::string_view expected);

// Null if the object lacks it.
const Json& member(const Json& object, std::string_view name);
void require_object(const Json& value, std::string_view name);
void require_known_members(const Json& object, std::string_view name,
                           std::initializer_list<std::string_view> known);

Index as_integer(const Json& value, std::string_view name, Index least = -infinity - 1,
                 Index most = infinity + 1);
Indices as_integers(const Json& value, std::string_view name, Index least = -infinity + 1,
                    std::optional<std::size_t> size = std::nullopt);
const std::string& as_string(const Json& value, std::string_view name);

// These give `fallback` for a member that is absent or null.
Index integer_member(const Json& object, std::string_view name, Index fallback, Index least,
                     Index most);
bool bool_member(const Json& object, std::string_view name, bool fallback);
std::string string_member(const Json& object, std::string_view name, std::string_view fallback);

// Whether `actual` has everything that `wanted` has. In a list named "codecs", a name stands for a
// codec, and the codecs that only lay elements out need not be mentioned.
bool satisfies(const Json& actual, const Json& wanted);
// Adds the members of `other` to `target`, at any depth. Throws if they disagree.
void merge_json(Json& target, const Json& other, std::string_view name);

// The nested lists' shape, and their leaves in C order. Lists inside `rank` others are leaves.
Indices flatten_json(const Json& nested, std::vector<const Json*>& leaves,
                     std::optional<std::size_t> rank = std::nullopt);
// The reverse. It takes the leaves from a list.
Json nest_json(const Json& leaves, std::span<const Index> shape);

Json domain_to_json(const IndexDomain& domain);
IndexDomain domain_from_json(const Json& json);
Json transform_to_json(const IndexTransform& transform);
IndexTransform transform_from_json(const Json& json);

}  // namespace einkorn::arrays
