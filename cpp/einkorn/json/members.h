// Reading the members of specs and metadata. A value of the wrong form is an InvalidArgumentError
// that names the member.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "einkorn/index/domain.h"
#include "einkorn/json/text.h"

namespace einkorn {

[[noreturn]] void refuse_json(std::string_view name, const Json& value, std::string_view expected);

// Null if the object lacks it.
const Json& member(const Json& object, std::string_view name);
void require_object(const Json& value, std::string_view name);
void require_known_members(const Json& object, std::string_view name,
                           std::initializer_list<std::string_view> known);

std::int64_t as_integer(const Json& value, std::string_view name,
                        std::int64_t least = -arrays::infinity - 1,
                        std::int64_t most = arrays::infinity + 1);
arrays::Indices as_integers(const Json& value, std::string_view name,
                            std::int64_t least = -arrays::infinity + 1,
                            std::optional<std::size_t> size = std::nullopt);
const std::string& as_string(const Json& value, std::string_view name);

// These give `fallback` for a member that is absent or null.
std::int64_t integer_member(const Json& object, std::string_view name, std::int64_t fallback,
                            std::int64_t least, std::int64_t most);
bool bool_member(const Json& object, std::string_view name, bool fallback);
std::string string_member(const Json& object, std::string_view name, std::string_view fallback);

// Whether `actual` has everything that `wanted` has. In a list named "codecs", a name stands for a
// codec, and the codecs that only lay elements out need not be mentioned.
bool satisfies(const Json& actual, const Json& wanted);
// Adds the members of `other` to `target`, at any depth. Throws if they disagree.
void merge_json(Json& target, const Json& other, std::string_view name);

// The nested lists' shape, and their leaves in C order. Lists inside `rank` others are leaves.
arrays::Indices flatten_json(const Json& nested, std::vector<const Json*>& leaves,
                             std::optional<std::size_t> rank = std::nullopt);
// The reverse. It takes the leaves from a list.
Json nest_json(const Json& leaves, std::span<const std::int64_t> shape);

}  // namespace einkorn
