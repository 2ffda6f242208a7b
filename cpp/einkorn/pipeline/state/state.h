// Saved positions of streams. A state is a small tree with Grain's keys, which is JSON unless a
// user's iterator puts something else in it.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/element.h"
#include "einkorn/pipeline/order/index.h"

namespace einkorn {

using State = Element;

// The most that a count in a state may be. It leaves room to go on counting.
inline constexpr std::int64_t largest_count = infinite_size / 2;

// The keys of one kind of state. Declare it static: it is never destroyed, since threads may still
// take states while the process exits.
class StateForm {
 public:
  StateForm(std::string_view stage, std::initializer_list<const char*> keys);

  template <typename... Values>
  State make(Values&&... values) const {
    Dict dict{Keys(Keys(), keys_), {}};
    dict.values.reserve(sizeof...(values));
    (dict.values.emplace_back(std::forward<Values>(values)), ...);
    return dict;
  }

  bool matches(const State& state) const;

  // These throw, and say why, unless the state has exactly these keys and the value is as asked.
  const Element& field(const State& state, std::string_view key) const;
  std::int64_t integer(const State& state, std::string_view key,
                       std::int64_t most = largest_count) const;
  bool flag(const State& state, std::string_view key) const;
  // Of any length, if `size` is negative.
  const std::vector<Element>& list(const State& state, std::string_view key,
                                   std::int64_t size) const;

  std::int64_t to_integer(const Element& value, std::string_view key, std::int64_t least,
                          std::int64_t most) const;
  bool to_flag(const Element& value, std::string_view key) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  std::string_view stage_;
  const std::vector<std::string>* keys_;
};

// The key of the outermost state that order_stamp.h describes.
inline constexpr std::string_view stamp_key = "einkorn";

// Checkpoint libraries give integers back as NumPy scalars. Nothing if it is no integer.
std::optional<std::int64_t> integer_in(Element value);

// Whether it counts nothing, and so is that of a stream's start. Some starts have other states.
bool counts_nothing(const State& state);

// FNV-1a: a short name for something too long to put in a state.
class Digest {
 public:
  void add(std::uint64_t word) { hash_ = (hash_ ^ word ^ word >> 32) * 0x100000001b3U; }
  void add(std::string_view text);
  std::uint64_t value() const { return hash_; }
  std::string text() const;

 private:
  std::uint64_t hash_ = 0xcbf29ce484222325U;
};

}  // namespace einkorn
