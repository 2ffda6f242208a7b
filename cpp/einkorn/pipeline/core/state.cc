#include "einkorn/pipeline/core/state.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

constexpr std::string_view stamp_key = "einkorn";
constexpr std::int64_t state_version = 2;
const StateForm stamp_form("the einkorn key", {"version", "order", "data"});
const StateForm first_stamp_form("the einkorn key", {"version", "order"});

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

// A mix of a thousand datasets must still have a small state.
std::vector<std::string> abridged(std::vector<std::string> lines) {
  constexpr std::size_t most_lines = 48;
  constexpr std::size_t longest_line = 240;
  if (lines.size() > most_lines) {
    const auto first = lines.begin() + most_lines / 2;
    const auto last = lines.end() - most_lines / 2;
    Digest digest;
    std::for_each(first, last, [&](const std::string& line) { digest.add(line); });
    *first = fmt::format("{} more stages {}", last - first, digest.text());
    lines.erase(first + 1, last);
  }
  for (std::string& line : lines) {
    if (line.size() <= longest_line) continue;
    Digest digest;
    digest.add(line);
    line = line.substr(0, longest_line / 2) + "... " + digest.text();
  }
  return lines;
}

std::string advice_for_version_1(const std::vector<std::string>& lines) {
  std::string advice;
  for (const auto& [mark, argument] :
       {std::pair(reseeded_stream_mark, "reseed_each_epoch=False to the stream's `repeat`"),
        std::pair(reseeded_split_mark, "reseed_each_epoch=False to `split`"),
        std::pair(sweeps_mark, "sweeps=1 to `patches`")}) {
    for (const std::string& line : lines) {
      if (line.find(mark) == std::string::npos) continue;
      advice += (advice.empty() ? "pass " : ", and ") + std::string(argument);
      break;
    }
  }
  return advice;
}

List list_of_lines(const std::vector<std::string>& lines) {
  List list;
  for (const std::string& line : lines) list.values.push_back(make_string(line));
  return list;
}

std::string_view line_at(const std::vector<Element>& lines, std::size_t number) {
  const auto* text = number < lines.size() ? lines[number].get<String>() : nullptr;
  return text != nullptr ? text->buffer.view() : "nothing";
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

OrderStamp::OrderStamp(std::vector<std::string> lines, std::vector<std::string> fingerprints)
    : advice_(advice_for_version_1(lines)),
      lines_(abridged(std::move(lines))),
      fingerprints_(abridged(std::move(fingerprints))) {
  if (std::ranges::all_of(fingerprints_, &std::string::empty)) fingerprints_.clear();
}

void OrderStamp::add_to(State& state) const {
  state.open();
  const auto* dict = state.get<Dict>();
  if (dict == nullptr) return;
  Dict stamped = without_stamp(*dict);
  std::vector<std::string> keys = *stamped.keys;
  keys.emplace_back(stamp_key);
  stamped.keys = make_keys(std::move(keys));
  stamped.values.push_back(
      stamp_form.make(state_version, list_of_lines(lines_), list_of_lines(fingerprints_)));
  state = std::move(stamped);
}

std::optional<Element> OrderStamp::take_from(State& state) {
  const auto* dict = state.get<Dict>();
  const Element* found = dict != nullptr ? dict->find(stamp_key) : nullptr;
  if (found == nullptr) return std::nullopt;
  Element stamp = *found;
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
  return stamp;
}

void OrderStamp::check(const Element& stamp) const {
  constexpr std::string_view way_on = "To use it anyway, call set_state(state, check=False)";
  const bool is_first_version = integer_in(stamp.get<Dict>()->at("version")) == 1;
  if (is_first_version && !advice_.empty()) {
    throw InvalidArgumentError(
        "set_state: the state is from einkorn 0.1, in which this pipeline had another order; to "
        "go on in that order, " +
        advice_);
  }
  const auto& saved = (is_first_version ? first_stamp_form : stamp_form).list(stamp, "order", -1);
  for (std::size_t i = 0; i < std::max(saved.size(), lines_.size()); ++i) {
    const std::string_view ours = i < lines_.size() ? std::string_view(lines_[i]) : "nothing";
    if (line_at(saved, i) == ours) continue;
    throw InvalidArgumentError(fmt::format(
        "set_state: the state is from another pipeline, which has {} where this one has {}. {}",
        quote(line_at(saved, i), 300), quote(ours, 300), way_on));
  }
  if (is_first_version) return;
  const auto& data = stamp_form.list(stamp, "data", -1);
  for (std::size_t i = 0; i < std::min(data.size(), fingerprints_.size()); ++i) {
    const std::string_view theirs = line_at(data, i);
    if (theirs.empty() || fingerprints_[i].empty() || theirs == fingerprints_[i]) continue;
    throw InvalidArgumentError(fmt::format(
        "set_state: the state is from other data: the contents of source {} had the fingerprint "
        "{}, and now have {}. {}",
        i, quote(theirs), quote(fingerprints_[i]), way_on));
  }
}

}  // namespace einkorn
