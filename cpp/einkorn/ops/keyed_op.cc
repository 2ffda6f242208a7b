#include "einkorn/ops/keyed_op.h"

#include <fmt/core.h>

#include <algorithm>

namespace einkorn::ops {

void rethrow_from(std::string_view op, const Error& error, std::string_view key) {
  const bool names_key = !key.empty() && error.kind() != ErrorKind::missing_key;
  throw_error(error.kind(), fmt::format("{}: {}{}", op, names_key ? "key " + quote(key) + ": " : "",
                                        error.what()));
}

bool has_key(const KeyList& keys, const std::string& key) {
  return std::ranges::find(keys, key) != keys.end();
}

void check_distinct(std::string_view op, const KeyList& names) {
  KeyList sorted = names;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw InvalidArgumentError(fmt::format("{}: the key {} comes twice", op, quote(*twice)));
  }
}

KeyedOp::KeyedOp(std::string name, KeyList keys) : name_(std::move(name)), keys_(std::move(keys)) {
  if (std::ranges::count(keys_, "") > 0) refuse("a key must not be empty");
  check_distinct(name_, keys_);
  if (keys_.empty()) keys_.emplace_back();
}

Dict KeyedOp::with_keys(std::initializer_list<Field> fields) const {
  Dict dict = make_dict(fields);
  if (!keys_[0].empty()) {
    set_field(dict, "key", keys_.size() > 1 ? make_value(keys_) : make_value(keys_[0]));
  }
  return dict;
}

void KeyedOp::refuse(const std::string& reason) const {
  throw InvalidArgumentError(name_ + ": " + reason);
}

void ValueOp::apply(Element& element, OpContext& context) const {
  for_each_key([&](const std::string& key) {
    Element& value = value_at(element, key);
    Tensor result = transform(value, context);
    if (const auto* input = value.get<Tensor>()) {
      result.meaning.are_labels |= input->meaning.are_labels;
      result.meaning.has_channels_first |= input->meaning.has_channels_first;
    }
    value = std::move(result);
  });
}

}  // namespace einkorn::ops
