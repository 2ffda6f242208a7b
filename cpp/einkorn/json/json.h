// A JSON value, as specs, metadata and the replies of servers use it.
//
// It owns all that is inside it, and a copy shares nothing. An object keeps its members sorted by
// name, so equal values have equal texts, and a reference to a member stays valid when others are
// added. Asking a value for what it is not throws a JsonTypeError, so no input can cause a crash.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/error.h"

namespace einkorn {

// Its message never shows the value, which may be a secret.
class JsonTypeError : public InvalidArgumentError {
 public:
  using InvalidArgumentError::InvalidArgumentError;
};

class Json {
 public:
  using Items = std::vector<Json>;
  using Members = std::map<std::string, Json, std::less<>>;
  struct Literal;
  template <typename Value>
  class Cursor;

  Json() = default;
  Json(std::nullptr_t) {}
  template <std::same_as<bool> Bool>
  Json(Bool value) : kind_(Kind::boolean), value_{.integer = value ? 1 : 0} {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Json(Integer value)
      : kind_(value > 0 && static_cast<std::int64_t>(value) < 0 ? Kind::large : Kind::integer),
        value_{.integer = static_cast<std::int64_t>(value)} {}
  template <std::floating_point Real>
  Json(Real value) : kind_(Kind::real), value_{.real = value} {}
  Json(std::string text);
  Json(std::string_view text);
  Json(const char* text);
  Json(Items items);
  template <typename Item>
  Json(const std::vector<Item>& items) : Json(array()) {
    for (const Item& item : items) push_back(item);
  }
  // An object if each item is a pair of a string and a value, and otherwise a list.
  Json(std::initializer_list<Literal> items);
  static Json array(std::initializer_list<Literal> items = {});
  static Json object();

  Json(const Json& other);
  Json(Json&& other) noexcept : kind_(other.kind_), value_(other.value_) {
    other.kind_ = Kind::null;
  }
  Json& operator=(Json other) noexcept;
  ~Json();

  bool is_null() const { return kind_ == Kind::null; }
  bool is_boolean() const { return kind_ == Kind::boolean; }
  bool is_number() const { return is_number_integer() || is_number_float(); }
  bool is_number_integer() const { return kind_ == Kind::integer || kind_ == Kind::large; }
  bool is_number_unsigned() const {
    return kind_ == Kind::large || (kind_ == Kind::integer && value_.integer >= 0);
  }
  bool is_number_float() const { return kind_ == Kind::real; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_array() const { return kind_ == Kind::array; }
  bool is_object() const { return kind_ == Kind::object; }

  // For bool, int, std::int64_t, std::uint64_t and double. Numbers convert as in C++.
  template <typename Number>
  Number get() const;
  const std::string& text() const;

  // The items of a list, or the values of an object. Null has none, and anything else is its own.
  std::size_t size() const;
  bool empty() const { return size() == 0; }
  Cursor<Json> begin();
  Cursor<Json> end();
  Cursor<const Json> begin() const;
  Cursor<const Json> end() const;

  // For lists. A change makes null a list first, and adds nulls up to the index.
  const Json& operator[](std::size_t index) const;
  Json& operator[](std::size_t index);
  void push_back(Json item);
  Items& list();

  // For objects. A change makes null an object first. A member that is absent reads as null.
  const Json& operator[](std::string_view name) const;
  Json& operator[](std::string_view name);
  Json value(std::string_view name, Json fallback) const;
  // Adds the member unless it is there.
  void emplace(std::string_view name, Json value);
  // Sets the members that `other` has.
  void update(const Json& other);
  void erase(std::string_view name);
  Members& members();
  // Any value that is empty has no members.
  const Members& items() const;
  // False for a value that is no object.
  bool contains(std::string_view name) const;

  // Numbers are compared by their values, so NaN equals nothing.
  friend bool operator==(const Json& a, const Json& b) { return a.equals(b); }
  // Null comes first, and then booleans, numbers, objects, lists and strings.
  friend bool operator<(const Json& a, const Json& b) { return a.precedes(b); }

 private:
  // A large integer is one from 2^63 to 2^64 - 1.
  enum class Kind : std::uint8_t { null, boolean, integer, large, real, object, array, string };

  bool equals(const Json& other) const;
  bool precedes(const Json& other) const;
  void require(Kind kind) const;

  Kind kind_ = Kind::null;
  union {
    std::int64_t integer;
    double real;
    std::string* string;
    Items* items;
    Members* members;
  } value_ = {};
};

// An item between braces. Its value is moved into the result, so nesting copies nothing.
struct Json::Literal {
  Literal() = default;
  template <std::convertible_to<Json> Value>
  Literal(Value&& given) : value(std::forward<Value>(given)) {}
  Literal(std::initializer_list<Literal> items) : value(items) {}

  mutable Json value;
};

template <typename Value>
class Json::Cursor {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Json;
  using difference_type = std::ptrdiff_t;
  using pointer = Value*;
  using reference = Value&;

  Value& operator*() const { return item != nullptr ? *item : member->second; }
  Value* operator->() const { return &**this; }
  Cursor& operator++() {
    if (item != nullptr) ++item;
    if (item == nullptr) ++member;
    return *this;
  }
  Cursor operator++(int) {
    const Cursor before = *this;
    ++*this;
    return before;
  }
  bool operator==(const Cursor& other) const = default;

  Value* item = nullptr;  // Null in an object.
  Members::iterator member{};
};

// Null stands for a value that is not known.
using SharedJson = std::shared_ptr<const Json>;
SharedJson share_json(Json json);

}  // namespace einkorn
