#include "einkorn/json/pointer.h"

#include <fmt/core.h>

#include <charconv>

#include "einkorn/json/members.h"

namespace einkorn {
namespace {

std::optional<std::size_t> list_position(const std::string& name) {
  std::size_t position = 0;
  std::from_chars(name.data(), name.data() + name.size(), position);
  return std::to_string(position) == name ? std::optional(position) : std::nullopt;
}

}  // namespace

JsonPointer::JsonPointer(std::string text) : text_(std::move(text)) {
  for (std::size_t i = 0; i < text_.size(); ++i) {
    char letter = text_[i];
    if (letter == '/') {
      names_.emplace_back();
      continue;
    }
    if (names_.empty() || (letter == '~' && text_[i + 1] != '0' && text_[i + 1] != '1')) {
      refuse_json("json_pointer", text_,
                  R"(empty or begin with "/", with "~" only as "~0" or "~1")");
    }
    if (letter == '~') letter = text_[++i] == '0' ? '~' : '/';
    names_.back() += letter;
  }
  if (std::ssize(names_) >= max_json_depth) {
    throw LimitExceededError(
        fmt::format("a json_pointer must have under {} parts", max_json_depth));
  }
}

const Json* JsonPointer::find(const Json& document) const {
  const Json* value = &document;
  for (const std::string& name : names_) {
    const std::size_t position = list_position(name).value_or(SIZE_MAX);
    if (value->is_array() && position < value->size()) {
      value = &(*value)[position];
    } else if (value->contains(name)) {
      value = &(*value)[name];
    } else {
      return nullptr;
    }
  }
  return value;
}

void JsonPointer::assign(std::optional<Json>& document, Json value) const {
  if (!document) document = Json::object();
  Json* at = &*document;
  for (const std::string& name : names_) {
    if (at->is_object()) {
      at->emplace(name, Json::object());
      at = &(*at)[name];
      continue;
    }
    const std::size_t position = name == "-" ? at->size() : list_position(name).value_or(SIZE_MAX);
    if (!at->is_array() || position > at->size()) {
      throw InvalidArgumentError(fmt::format(
          "{} leads to {} in a value that can have no such member", quote(text_), quote(name)));
    }
    if (position == at->size()) at->push_back(Json::object());
    at = &(*at)[position];
  }
  *at = std::move(value);
}

}  // namespace einkorn
