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

// Words in a stage's line for an order that states of version 1 never had. Such a state is refused
// with the argument that brings its order back.
inline constexpr std::string_view reseeded_stream_mark = "reseeded stream";
inline constexpr std::string_view reseeded_split_mark = ", over a reseeded split";
inline constexpr std::string_view sweeps_mark = ", sweeps=";

// The key that the outermost state has besides Grain's: the format's version, the lines that
// describe what fixes the pipeline's order, and its sources' fingerprints.
class OrderStamp {
 public:
  OrderStamp(std::vector<std::string> lines, std::vector<std::string> fingerprints);

  void add_to(State& state) const;
  // Removes the stamp from the state, and returns it if there is one.
  static std::optional<Element> take_from(State& state);
  // Throws unless such a stamp is from this pipeline and this data.
  void check(const Element& stamp) const;

 private:
  std::string advice_;  // For a state of version 1.
  std::vector<std::string> lines_;
  std::vector<std::string> fingerprints_;
};

}  // namespace einkorn
