// The named arguments of an op, a source or a stage, as its constructor or its builder reads them.
#pragma once

#include <limits>

#include "einkorn/base/values.h"

namespace einkorn {

// It notes what is asked for, so that a misspelt name is refused and the defaults are saved.
class Parameters {
 public:
  // `owner` begins each message.
  Parameters(std::string owner, Dict values)
      : owner_(std::move(owner)), values_(std::move(values)) {}

  // T is bool, an integer type, float, double, std::string, DType, Element, or a vector or an
  // optional of those. A lone item counts as a vector of one. Throws if it is missing or no T.
  template <typename T>
  T get(std::string_view name) {
    return convert<T>(name, *find(name, true));
  }
  template <typename T>
  T get(std::string_view name, T fallback) {
    if (const Element* value = find(name, false)) return convert<T>(name, *value);
    set(name, make_value(fallback));
    return fallback;
  }
  // For a part of a parameter's value.
  template <typename T>
  T convert(std::string_view name, const Element& value) const {
    T result{};
    if (!read(value, result)) refuse(name, expected<T>(), value);
    return result;
  }

  bool has(std::string_view name) const { return values_.find(name) != nullptr; }
  void set(std::string_view name, Element value) { set_field(values_, name, std::move(value)); }
  [[noreturn]] void refuse(std::string_view name, std::string_view expected,
                           const Element& value) const;
  // Throws if a parameter has not been asked for. Returns them all, with the defaults.
  const Dict& finish() const;
  const std::string& owner() const { return owner_; }
  const Dict& values() const { return values_; }

 private:
  const Element* find(std::string_view name, bool is_required);

  static bool read_text(const Element& value, std::string& text);

  template <typename T>
  static bool read(const Element& value, T& result) {
    const auto* integer = value.get<std::int64_t>();
    if constexpr (std::is_same_v<T, Element>) {
      result = value;
    } else if constexpr (std::is_same_v<T, std::string>) {
      return read_text(value, result);
    } else if constexpr (std::is_same_v<T, DType>) {
      std::string name;
      if (!read_text(value, name) || !find_dtype(name)) return false;
      result = *find_dtype(name);
    } else if constexpr (is_optional<T>) {
      return value.is_none() || read(value, result.emplace());
    } else if constexpr (is_vector<T>) {
      const auto* list = value.get<List>();
      if (list == nullptr) return read(value, result.emplace_back());
      for (const Element& item : list->values) {
        if (!read(item, result.emplace_back())) return false;
      }
    } else if constexpr (std::is_same_v<T, bool>) {
      if (value.get<bool>() == nullptr) return false;
      result = *value.get<bool>();
    } else if constexpr (std::is_integral_v<T>) {
      if (integer == nullptr || !std::in_range<T>(*integer)) return false;
      result = static_cast<T>(*integer);
    } else {
      if (integer == nullptr && value.get<double>() == nullptr) return false;
      result = integer != nullptr ? static_cast<T>(*integer) : static_cast<T>(*value.get<double>());
    }
    return true;
  }

  template <typename T>
  static std::string expected() {
    if constexpr (is_optional<T>) {
      return expected<typename T::value_type>().append(", or null");
    } else if constexpr (is_vector<T>) {
      return expected<typename T::value_type>().append(" or a list of them");
    } else if constexpr (std::is_same_v<T, bool>) {
      return "true or false";
    } else if constexpr (std::is_integral_v<T> && sizeof(T) < 8) {
      return "an integer from " + std::to_string(std::numeric_limits<T>::min()) + " to " +
             std::to_string(std::numeric_limits<T>::max());
    } else if constexpr (std::is_integral_v<T>) {
      return std::is_signed_v<T> ? "an integer" : "an integer that is not negative";
    } else if constexpr (std::is_same_v<T, DType>) {
      return "the name of a dtype";
    } else {
      return std::is_floating_point_v<T> ? "a number" : "a string";
    }
  }

  std::string owner_;
  Dict values_;
  std::vector<std::string> asked_;
};

}  // namespace einkorn
