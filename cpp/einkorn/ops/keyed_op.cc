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

Parameter keys(std::string name) {
  Parameter parameter = list_of(text(std::move(name))).or_none();
  parameter.expected = "None, a name, or a list of at least one";
  parameter.read = [read = parameter.read](const Element& value) -> std::optional<Element> {
    const std::optional<Element> names = read(value);
    if (!names || names->get<List>()->values.empty()) return std::nullopt;
    const std::vector<Element>& items = names->get<List>()->values;
    return items.size() == 1 ? items[0] : *names;
  };
  return in_cpp(parameter, "KeyList");
}

KeyList keys_in(Parameters& given, std::string_view name) {
  return given.get<std::optional<KeyList>>(name).value_or(KeyList());
}

KeyedOp::KeyedOp(Parameters& given) : DefinedOp(given), keys_(keys_in(given, "key")) {
  if (std::ranges::count(keys_, "") > 0) refuse("a key must not be empty");
  check_distinct(name(), keys_);
  if (keys_.empty()) keys_.emplace_back();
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

void ValueOp::apply_to_batch(Element& batch, OpContext& context) const {
  // A list would become an array whose first axis is not the batch's.
  for (const std::string& key : keys()) {
    if (value_at(batch, key).get<Tensor>() == nullptr) refuse("a batch's value is no array");
  }
  apply(batch, context);
}

}  // namespace einkorn::ops
