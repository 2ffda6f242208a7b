#include "einkorn/json/json.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/fork.h"

namespace einkorn {

Json::Json(std::string text)
    : kind_(Kind::string), value_{.string = new std::string(std::move(text))} {}
Json::Json(std::string_view text) : Json(std::string(text)) {}
Json::Json(const char* text) : Json(std::string(text)) {}
Json::Json(Items items) : kind_(Kind::array), value_{.items = new Items(std::move(items))} {}

Json::Json(std::initializer_list<Literal> items) : Json() {
  const auto is_member = [](const Literal& item) {
    return item.value.is_array() && item.value.size() == 2 && item.value[0].is_string();
  };
  if (!std::ranges::all_of(items, is_member)) {
    *this = array(items);
    return;
  }
  Members& all = members();
  for (const Literal& pair : items) all.emplace(pair.value[0].text(), std::move(pair.value[1]));
}

Json Json::array(std::initializer_list<Literal> items) {
  Items values;
  values.reserve(items.size());
  for (const Literal& item : items) values.push_back(std::move(item.value));
  return values;
}

Json Json::object() {
  Json json;
  json.members();
  return json;
}

Json::Json(const Json& other) : kind_(other.kind_), value_(other.value_) {
  if (is_string()) value_.string = new std::string(*other.value_.string);
  if (is_array()) value_.items = new Items(*other.value_.items);
  if (is_object()) value_.members = new Members(*other.value_.members);
}

Json& Json::operator=(Json other) noexcept {
  std::swap(kind_, other.kind_);
  std::swap(value_, other.value_);
  return *this;
}

Json::~Json() {
  if (is_string()) delete value_.string;
  if (is_array()) delete value_.items;
  if (is_object()) delete value_.members;
}

void Json::require(Kind kind) const {
  if (kind_ == kind) return;
  constexpr const char* names[] = {"null",     "true or false", "a number", "a number",
                                   "a number", "an object",     "a list",   "a string"};
  throw JsonTypeError(fmt::format("a member has the wrong type: it must be {}, and is {}",
                                  names[static_cast<int>(kind)], names[static_cast<int>(kind_)]));
}

template <typename Number>
Number Json::get() const {
  if (std::same_as<Number, bool>) require(Kind::boolean);
  if (kind_ == Kind::real) return static_cast<Number>(value_.real);
  if (kind_ == Kind::large) return static_cast<Number>(static_cast<std::uint64_t>(value_.integer));
  if (!std::same_as<Number, bool>) require(Kind::integer);
  return static_cast<Number>(value_.integer);
}

template bool Json::get() const;
template int Json::get() const;
template std::int64_t Json::get() const;
template std::uint64_t Json::get() const;
template double Json::get() const;

const std::string& Json::text() const {
  require(Kind::string);
  return *value_.string;
}

std::size_t Json::size() const {
  if (is_array()) return value_.items->size();
  if (is_object()) return value_.members->size();
  return is_null() ? 0 : 1;
}

Json::Cursor<const Json> Json::begin() const {
  if (is_object()) return {nullptr, value_.members->begin()};
  return {is_array() ? value_.items->data() : this};
}

Json::Cursor<const Json> Json::end() const {
  if (is_object()) return {nullptr, value_.members->end()};
  return {begin().item + size()};
}

Json::Cursor<Json> Json::begin() {
  if (is_object()) return {nullptr, value_.members->begin()};
  return {is_array() ? value_.items->data() : this};
}

Json::Cursor<Json> Json::end() {
  if (is_object()) return {nullptr, value_.members->end()};
  return {begin().item + size()};
}

Json::Items& Json::list() {
  if (is_null()) *this = Items();
  require(Kind::array);
  return *value_.items;
}

const Json& Json::operator[](std::size_t index) const {
  require(Kind::array);
  if (index < size()) return (*value_.items)[index];
  throw JsonTypeError(fmt::format("a member has the wrong type: its list lacks item {}", index));
}

Json& Json::operator[](std::size_t index) {
  if (index >= list().size()) list().resize(index + 1);
  return list()[index];
}

void Json::push_back(Json item) { list().push_back(std::move(item)); }

Json::Members& Json::members() {
  if (is_null()) {
    value_.members = new Members;
    kind_ = Kind::object;
  }
  require(Kind::object);
  return *value_.members;
}

const Json::Members& Json::items() const {
  if (empty()) return made_once([] { return new const Members; });
  require(Kind::object);
  return *value_.members;
}

const Json& Json::operator[](std::string_view name) const {
  const Members& all = items();
  const auto found = all.find(name);
  return found == all.end() ? made_once([] { return new const Json; }) : found->second;
}

Json& Json::operator[](std::string_view name) { return members()[std::string(name)]; }

Json Json::value(std::string_view name, Json fallback) const {
  require(Kind::object);
  if (contains(name)) return (*this)[name];
  return fallback;
}

void Json::emplace(std::string_view name, Json value) {
  members().try_emplace(std::string(name), std::move(value));
}

void Json::update(const Json& other) {
  Members& all = members();
  other.require(Kind::object);
  for (const auto& [name, value] : other.items()) all[name] = value;
}

void Json::erase(std::string_view name) {
  require(Kind::object);
  value_.members->erase(std::string(name));
}

bool Json::contains(std::string_view name) const {
  return is_object() && value_.members->contains(name);
}

bool Json::equals(const Json& other) const {
  if (is_number() && other.is_number() && (is_number_float() || other.is_number_float())) {
    return get<double>() == other.get<double>();
  }
  if (kind_ != other.kind_) return false;
  if (is_string()) return text() == other.text();
  if (is_array()) return *value_.items == *other.value_.items;
  if (is_object()) return *value_.members == *other.value_.members;
  return is_null() || value_.integer == other.value_.integer;
}

bool Json::precedes(const Json& other) const {
  if (is_number() && other.is_number() && (is_number_float() || other.is_number_float())) {
    return get<double>() < other.get<double>();
  }
  if (kind_ != other.kind_) return kind_ < other.kind_;
  if (is_string()) return text() < other.text();
  if (is_array()) return *value_.items < *other.value_.items;
  if (is_object()) return *value_.members < *other.value_.members;
  return !is_null() && value_.integer < other.value_.integer;
}

SharedJson share_json(Json json) { return std::make_shared<const Json>(std::move(json)); }

}  // namespace einkorn
