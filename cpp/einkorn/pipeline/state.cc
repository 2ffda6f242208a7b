#include "einkorn/pipeline/state.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

constexpr std::string_view stamp_key = "einkorn";
constexpr std::int64_t state_version = 1;
const StateForm stamp_form("the einkorn key", {"version", "order"});

// Checkpoint libraries give integers back as NumPy scalars.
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

Dict without_stamp(const Dict& dict) {
  std::vector<std::string> keys;
  std::vector<Element> values;
  for (std::size_t i = 0; i < dict.values.size(); ++i) {
    if ((*dict.keys)[i] == stamp_key) continue;
    keys.push_back((*dict.keys)[i]);
    values.push_back(dict.values[i]);
  }
  return {make_keys(std::move(keys)), std::move(values)};
}

}  // namespace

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

void Digest::add(std::string_view text) {
  for (const char c : text) add(static_cast<unsigned char>(c));
  add(text.size());
}

std::string Digest::text() const { return fmt::format("#{:016x}", hash_); }

OrderStamp::OrderStamp(std::vector<std::string> lines) : lines_(std::move(lines)) {
  // A mix of a thousand datasets must still have a small state.
  constexpr std::size_t most_lines = 48;
  constexpr std::size_t longest_line = 240;
  if (lines_.size() > most_lines) {
    const auto first = lines_.begin() + most_lines / 2;
    const auto last = lines_.end() - most_lines / 2;
    Digest digest;
    std::for_each(first, last, [&](const std::string& line) { digest.add(line); });
    *first = fmt::format("{} more stages {}", last - first, digest.text());
    lines_.erase(first + 1, last);
  }
  for (std::string& line : lines_) {
    if (line.size() <= longest_line) continue;
    Digest digest;
    digest.add(line);
    line = line.substr(0, longest_line / 2) + "... " + digest.text();
  }
}

void OrderStamp::add_to(State& state) const {
  state.open();
  const auto* dict = state.get<Dict>();
  if (dict == nullptr) return;
  Dict stamped = without_stamp(*dict);
  std::vector<std::string> keys = *stamped.keys;
  keys.emplace_back(stamp_key);
  stamped.keys = make_keys(std::move(keys));
  List order;
  for (const std::string& line : lines_) order.values.push_back(make_string(line));
  stamped.values.push_back(stamp_form.make(state_version, std::move(order)));
  state = std::move(stamped);
}

void OrderStamp::remove_from(State& state, bool check) const {
  const auto* dict = state.get<Dict>();
  const Element* found = dict != nullptr ? dict->find(stamp_key) : nullptr;
  if (found == nullptr) return;
  const Element stamp = *found;
  state = without_stamp(*dict);

  const auto* fields = stamp.get<Dict>();
  const Element* version = fields != nullptr ? fields->find("version") : nullptr;
  if (version == nullptr) stamp_form.refuse("it has no version");
  if (const auto number = stamp_form.to_integer(*version, "version", 1, infinite_size);
      number > state_version) {
    throw UnsupportedError(fmt::format(
        "set_state: the state has format version {}, and this einkorn reads up to {}; upgrade it",
        number, state_version));
  }
  if (!check) return;
  const auto& saved = stamp_form.list(stamp, "order", -1);
  for (std::size_t i = 0; i < std::max(saved.size(), lines_.size()); ++i) {
    const auto* text = i < saved.size() ? saved[i].get<String>() : nullptr;
    const std::string_view theirs = text != nullptr ? text->buffer.view() : "nothing";
    const std::string_view ours = i < lines_.size() ? std::string_view(lines_[i]) : "nothing";
    if (theirs == ours) continue;
    throw InvalidArgumentError(fmt::format(
        "set_state: the state is from another pipeline, which has {} where this one has {}. To use "
        "it anyway, call set_state(state, check=False)",
        quote(theirs, 300), quote(ours, 300)));
  }
}

}  // namespace einkorn
