#include "einkorn/pipeline/state/state.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

std::optional<std::int64_t> integer_in(Element value) {
  value.coerce();
  if (const auto* integer = value.get<std::int64_t>()) return *integer;
  const auto* tensor = value.get<Tensor>();
  if (tensor == nullptr || tensor->shape.rank() != 0) return std::nullopt;
  if (tensor->dtype == DType::int64) return *tensor->data<std::int64_t>();
  if (tensor->dtype == DType::int32) return *tensor->data<std::int32_t>();
  if (tensor->dtype == DType::boolean) return *tensor->data<bool>() ? 1 : 0;
  return std::nullopt;
}

StateForm::StateForm(std::string_view stage, std::initializer_list<const char*> keys)
    : stage_(stage), keys_(new std::vector<std::string>(keys.begin(), keys.end())) {}

void StateForm::refuse(const std::string& reason) const {
  throw InvalidArgumentError(
      fmt::format("set_state: the state does not fit {}: {}", stage_, reason));
}

bool StateForm::matches(const State& state) const {
  const auto* dict = state.get<Dict>();
  return dict != nullptr &&
         dict->values.size() == keys_->size() + (dict->find(stamp_key) != nullptr ? 1 : 0) &&
         std::ranges::all_of(*keys_,
                             [&](const std::string& key) { return dict->find(key) != nullptr; });
}

const Element& StateForm::field(const State& state, std::string_view key) const {
  const auto* dict = state.get<Dict>();
  if (matches(state)) return dict->at(key);
  const bool from_workers = dict != nullptr && (dict->find("iterators_in_use_states") != nullptr ||
                                                dict->find("workers_state") != nullptr);
  refuse(fmt::format("expected the keys {}, but got {}{}", list_keys(*keys_), state.describe(),
                     from_workers ? ". A state that Grain saved with workers cannot be restored, "
                                    "because its workers change the order of the data"
                                  : ""));
}

std::int64_t StateForm::to_integer(const Element& value, std::string_view key, std::int64_t least,
                                   std::int64_t most) const {
  const auto integer = integer_in(value);
  if (!integer) refuse(fmt::format("`{}` must be an integer, but is {}", key, value.describe()));
  if (*integer < least || *integer > most) {
    throw OutOfRangeError(
        fmt::format("set_state: `{}` {} is out of range for {}, which takes {} to {}", key,
                    *integer, stage_, least, most));
  }
  return *integer;
}

bool StateForm::to_flag(const Element& value, std::string_view key) const {
  const auto* flag = value.get<bool>();
  return flag != nullptr ? *flag : to_integer(value, key, 0, 1) == 1;
}

std::int64_t StateForm::integer(const State& state, std::string_view key, std::int64_t most) const {
  return to_integer(field(state, key), key, 0, most);
}

bool StateForm::flag(const State& state, std::string_view key) const {
  return to_flag(field(state, key), key);
}

const std::vector<Element>& StateForm::list(const State& state, std::string_view key,
                                            std::int64_t size) const {
  const Element& value = field(state, key);
  const auto* list = value.get<List>();
  if (list == nullptr || (size >= 0 && std::ssize(list->values) != size)) {
    refuse(fmt::format("`{}` must be a list{}, but is {}", key,
                       size < 0 ? "" : fmt::format(" of {}", size), value.describe()));
  }
  return list->values;
}

bool counts_nothing(const State& state) {
  if (const auto* dict = state.get<Dict>())
    return std::ranges::all_of(dict->values, counts_nothing);
  if (const auto* list = state.get<List>())
    return std::ranges::all_of(list->values, counts_nothing);
  if (const auto* count = state.get<std::int64_t>()) return *count == 0;
  return state.is_none() || (state.get<bool>() != nullptr && !*state.get<bool>());
}

void Digest::add(std::string_view text) {
  for (const char c : text) add(static_cast<unsigned char>(c));
  add(text.size());
}

std::string Digest::text() const { return fmt::format("#{:016x}", hash_); }

}  // namespace einkorn
