#include "einkorn/json/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "einkorn/base/text.h"

namespace einkorn {
namespace {

// The parser takes no bare NaN, so these pass through it as marked strings.
constexpr std::string_view bare_numbers[] = {"NaN", "Infinity", "-Infinity"};
constexpr std::string_view bare_mark = "\xef\xb7\x90";  // A code point kept for internal use.

std::string quote_bare_numbers(std::string_view text) {
  std::string quoted;
  for (std::size_t i = 0; i < text.size();) {
    std::size_t end = i + 1;
    if (text[i] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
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

// An iterator over the text that tells how far the parser has read.
struct WatchedText {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  WatchedText& operator++() {
    *reached = ++at;
    return *this;
  }
  bool operator==(const WatchedText& other) const { return at == other.at; }

  const char* at;
  const char** reached;
};

class EventForwarder {
 public:
  explicit EventForwarder(JsonEvents& events) : events_(events) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_unsigned(std::uint64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool string(const std::string& value) { return scalar(value); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(const std::string& name) { return events_.on_name(name), true; }
  bool start_object(std::size_t /*size*/) { return events_.on_open(true), true; }
  bool start_array(std::size_t /*size*/) { return events_.on_open(false), true; }
  bool end_object() { return events_.on_close(true), true; }
  bool end_array() { return events_.on_close(false), true; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception& error) {
    return events_.on_error(error.what()), false;
  }

 private:
  bool scalar(Json value) { return events_.on_scalar(std::move(value)), true; }

  JsonEvents& events_;
};

class JsonBuilder final : public JsonEvents {
 public:
  static Json build(std::string_view text, bool has_bare_numbers) {
    JsonBuilder builder;
    builder.has_bare_numbers_ = has_bare_numbers;
    const char* reached = nullptr;
    scan_json(text, builder, reached);
    return std::move(builder.result_);
  }

  void on_scalar(Json value) override {
    if (has_bare_numbers_ && value.is_string() && value.text().starts_with(bare_mark)) {
      const std::string word = value.text().substr(bare_mark.size());
      if (word == "NaN") value = std::nan("");
      if (word == "Infinity") value = HUGE_VAL;
      if (word == "-Infinity") value = -HUGE_VAL;
    }
    next() = std::move(value);
  }

  void on_open(bool is_object) override {
    if (std::ssize(open_) == max_json_depth) {
      throw InvalidArgumentError(fmt::format("it is nested more than {} deep", max_json_depth));
    }
    open_.push_back(&(next() = is_object ? Json::object() : Json::array()));
  }

  void on_name(std::string name) override { name_ = std::move(name); }
  void on_close(bool /*is_object*/) override { open_.pop_back(); }

  void on_error(std::string_view why) override {
    throw InvalidArgumentError(
        fmt::format("it is not JSON:{}", why.substr(why.find(']') + 1, 200)));
  }

 private:
  Json& next() {
    if (open_.empty()) return result_;
    Json& parent = *open_.back();
    return parent.is_object() ? parent[name_] : parent.list().emplace_back();
  }

  bool has_bare_numbers_ = false;
  Json result_;
  std::vector<Json*> open_;
  std::string name_;
};

void append_json_string(std::string& text, const std::string& string, bool is_strict) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(string, is_plain)) {
    text.append(1, '"').append(string).append(1, '"');
  } else if (is_strict && !is_utf8(string)) {
    throw JsonTypeError("a string in JSON must be UTF-8");
  } else {
    text +=
        nlohmann::json(string).dump(-1, ' ', !is_strict, nlohmann::json::error_handler_t::replace);
  }
}

std::string json_number_text(const Json& json, bool is_strict) {
  if (json.is_number_unsigned()) return std::to_string(json.get<std::uint64_t>());
  if (json.is_number_integer()) return std::to_string(json.get<std::int64_t>());
  const auto number = json.get<double>();
  if (is_strict || std::isfinite(number)) return nlohmann::json(number).dump();
  return std::isnan(number) ? "NaN" : (number > 0 ? "Infinity" : "-Infinity");
}

void append_json(std::string& text, const Json& json, bool is_strict) {
  const char* comma = "";
  if (json.is_object()) {
    text += '{';
    for (const auto& [name, value] : json.items()) {
      append_json_string(text += std::exchange(comma, ","), name, is_strict);
      append_json(text += ':', value, is_strict);
    }
    text += '}';
  } else if (json.is_array()) {
    text += '[';
    for (const Json& item : json) append_json(text += std::exchange(comma, ","), item, is_strict);
    text += ']';
  } else if (json.is_string()) {
    append_json_string(text, json.text(), is_strict);
  } else if (json.is_number()) {
    text += json_number_text(json, is_strict);
  } else {
    text += json.is_null() ? "null" : (json.get<bool>() ? "true" : "false");
  }
}

}  // namespace

void scan_json(std::string_view text, JsonEvents& events, const char*& reached) {
  EventForwarder forwarder(events);
  nlohmann::json::sax_parse(WatchedText{text.data(), &reached},
                            WatchedText{text.data() + text.size(), &reached}, &forwarder);
}

Json parse_json(std::string_view text) {
  if (text.find("NaN") == text.npos && text.find("Infinity") == text.npos) {
    return JsonBuilder::build(text, false);
  }
  return JsonBuilder::build(quote_bare_numbers(text), true);
}

Json parse_strict_json(std::string_view text) {
  try {
    return JsonBuilder::build(text, false);
  } catch (const InvalidArgumentError&) {
    return nullptr;
  }
}

std::string dump_json(const Json& json) {
  std::string text;
  append_json(text, json, false);
  return text;
}

std::string dump_strict_json(const Json& json) {
  std::string text;
  append_json(text, json, true);
  return text;
}

}  // namespace einkorn
