#include "einkorn/pipeline/state/order_stamp.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "einkorn/base/error.h"
#include "einkorn/base/values.h"
#include "einkorn/pipeline/state/replays.h"

namespace einkorn {
namespace {

constexpr std::int64_t state_version = 2;
const StateForm stamp_form("the einkorn key", {"version", "order", "data"});
const StateForm first_stamp_form("the einkorn key", {"version", "order"});
const StateForm parted_stamp_form("the einkorn key", {"version", "order", "data", "parts"});
const StateForm part_form("the einkorn key", {"name", "from", "order", "data"});
constexpr std::string_view way_on = "To use it anyway, call set_state(state, check=False)";
constexpr std::string_view part_joint = " > ";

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
void abridge_lines(OrderLines& lines) {
  constexpr std::size_t most_lines = 48;
  constexpr std::size_t longest_line = 240;
  if (lines.size() > most_lines) {
    const auto first = lines.begin() + most_lines / 2;
    const auto last = lines.end() - most_lines / 2;
    Digest digest;
    std::for_each(first, last, [&](const OrderLine& line) { digest.add(line.text); });
    *first = fmt::format("{} more stages {}", last - first, digest.text());
    lines.erase(first + 1, last);
  }
  for (OrderLine& line : lines) {
    if (line.text.size() <= longest_line) continue;
    Digest digest;
    digest.add(line.text);
    line.text = line.text.substr(0, longest_line / 2) + "... " + digest.text();
  }
}

std::string advice_for_version_1(const OrderLines& lines) {
  std::string advice;
  for (const auto& [mark, argument] :
       {std::pair(reseeded_stream_mark, "reseed_each_epoch=False to the stream's `repeat`"),
        std::pair(reseeded_split_mark, "reseed_each_epoch=False to `split`"),
        std::pair(sweeps_mark, "sweeps=1 to `patches`")}) {
    for (const OrderLine& line : lines) {
      if (line.text.find(mark) == std::string::npos) continue;
      advice += (advice.empty() ? "pass " : ", and ") + std::string(argument);
      break;
    }
  }
  return advice;
}

List list_of_lines(const OrderLines& lines) {
  List list;
  for (const OrderLine& line : lines) list.values.push_back(make_string(line.text));
  return list;
}

std::string_view line_at(const std::vector<Element>& lines, std::size_t number) {
  const auto* text = number < lines.size() ? lines[number].get<String>() : nullptr;
  return text != nullptr ? text->buffer.view() : "nothing";
}

bool is_shorter(std::string_view theirs, std::string_view ours) {
  const std::size_t key = std::min(ours.find("epochs="), ours.find("length="));
  if (key == std::string_view::npos) return false;
  const std::size_t start = key + 7;
  if (theirs.substr(0, start) != ours.substr(0, start)) return false;
  // The number, which is infinite for "None", and what follows it.
  const auto split = [&](std::string_view line) {
    std::int64_t number = infinite_size;
    std::from_chars(line.data() + start, line.data() + line.size(), number);
    return std::pair(number, line.substr(std::min(line.find_first_of(",)", start), line.size())));
  };
  return split(theirs).first <= split(ours).first && split(theirs).second == split(ours).second;
}

bool allows(const OrderLine& ours, std::string_view theirs) {
  return theirs == ours.text || (ours.leeway == Leeway::shorter && is_shorter(theirs, ours.text)) ||
         (ours.leeway == Leeway::other_weights && theirs.starts_with("mix(weights="));
}

// Calls `visit` for each dict in a state.
void for_each_dict(const State& state, const std::function<void(const Dict&)>& visit) {
  const auto* dict = state.get<Dict>();
  const auto* list = state.get<List>();
  if (dict == nullptr && list == nullptr) return;
  if (dict != nullptr) visit(*dict);
  for (const Element& child : dict != nullptr ? dict->values : list->values)
    for_each_dict(child, visit);
}

// How far it has come in any random-access dataset, or infinite_size if that cannot be seen.
std::int64_t furthest_index(const State& state) {
  std::int64_t furthest = -1;
  for_each_dict(state, [&](const Dict& dict) {
    const Element* index = dict.find("next_index");
    if (index != nullptr) furthest = std::max(furthest, integer_in(*index).value_or(infinite_size));
  });
  return furthest < 0 ? infinite_size : furthest;
}

// Whether it has begun a later epoch of a stream's repeat, or has no such repeat.
bool may_be_in_later_epoch(const State& state) {
  std::int64_t latest = -1;
  for_each_dict(state, [&](const Dict& dict) {
    const Element* epoch = dict.find("epoch");
    const Element* parent = dict.find("parent");
    if (epoch == nullptr || parent == nullptr) return;
    const std::int64_t begun = integer_in(*epoch).value_or(2) - (counts_nothing(*parent) ? 1 : 0);
    latest = std::max({latest, begun, std::int64_t{0}});
  });
  return latest != 0;
}

[[noreturn]] void refuse_order(std::string_view theirs, std::string_view ours,
                               const std::string& part) {
  throw InvalidArgumentError(fmt::format(
      "set_state: the state is from another pipeline, which has {} where this one has {}{}. {}",
      quote(theirs, 300), quote(ours, 300), part.empty() ? "" : ", in " + quote(part), way_on));
}

}  // namespace

void mark_as_part(OrderLines& lines, std::size_t first, const std::string& name,
                  std::optional<std::int64_t> from) {
  for (OrderLine& line : std::span(lines).subspan(first)) {
    line.part = line.part.empty() ? name : fmt::format("{}{}{}", name, part_joint, line.part);
    if (from) line.from = from;
  }
}

void OrderStamp::Section::abridge() {
  abridge_lines(order);
  abridge_lines(data);
  if (std::ranges::all_of(data, &std::string::empty, &OrderLine::text)) data.clear();
}

void OrderStamp::Section::check(const Dict& saved, const State& state,
                                const std::string& part) const {
  const auto lines = [&](std::string_view key) {
    const Element* value = saved.find(key);
    const auto* list = value != nullptr ? value->get<List>() : nullptr;
    if (value != nullptr && list == nullptr)
      stamp_form.refuse(fmt::format("`{}` must be a list", key));
    return list != nullptr ? list->values : std::vector<Element>();
  };
  const std::vector<Element> their_order = lines("order");
  std::size_t next = 0;
  for (const OrderLine& line : order) {
    if (allows(line, line_at(their_order, next))) {
      ++next;
    } else if (line.leeway != Leeway::first_epoch || may_be_in_later_epoch(state)) {
      refuse_order(line_at(their_order, next), line.text, part);
    }
  }
  if (next < their_order.size()) refuse_order(line_at(their_order, next), "nothing", part);
  const std::vector<Element> their_data = lines("data");
  for (std::size_t i = 0; i < std::min(their_data.size(), data.size()); ++i) {
    const std::string_view theirs = line_at(their_data, i);
    if (theirs.empty() || data[i].text.empty() || theirs == data[i].text) continue;
    throw InvalidArgumentError(fmt::format(
        "set_state: the state is from other data: the contents of source {}{} had the fingerprint "
        "{}, and now have {}. {}",
        i, part.empty() ? "" : " of " + quote(part), quote(theirs), quote(data[i].text), way_on));
  }
}

OrderStamp::OrderStamp(const OrderLines& lines, const OrderLines& fingerprints)
    : advice_(advice_for_version_1(lines)), all_{lines, fingerprints} {
  for (const OrderLine& line : lines) {
    Section& section = line.part.empty() ? own_ : parts_[line.part];
    section.order.push_back(line);
    if (line.from)
      section.from = section.from < 0 ? *line.from : std::min(section.from, *line.from);
  }
  for (const OrderLine& line : fingerprints)
    (line.part.empty() ? own_ : parts_[line.part]).data.push_back(line);
  own_.abridge();
  all_.abridge();
  for (auto& [name, section] : parts_) section.abridge();
}

void OrderStamp::add_to(State& state) const {
  state.open();
  if (state.get<Dict>() == nullptr) return;
  State bare = without_stamp(*state.get<Dict>());
  List replays = take_replays(bare);
  bare.open();
  // A user's state that is no dict has no room for the stamp but in its wrapper.
  if (bare.get<Dict>() == nullptr) replays = {};
  Dict dict = without_stamp(*(bare.get<Dict>() != nullptr ? bare : state).get<Dict>());
  State stamp = stamp_form.make(state_version, list_of_lines(own_.order), list_of_lines(own_.data));
  List parts;
  for (const auto& [name, part] : parts_) {
    parts.values.push_back(part_form.make(make_string(name), part.from, list_of_lines(part.order),
                                          list_of_lines(part.data)));
  }
  if (!parts_.empty()) set_field(*stamp.get<Dict>(), "parts", std::move(parts));
  set_field(*stamp.get<Dict>(), "skips", std::move(replays));
  set_field(dict, stamp_key, std::move(stamp));
  state = std::move(dict);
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
  } else if (number > 1) {
    const Element replays = take_field(*stamp.get<Dict>(), "skips");
    if (replays.get<List>() == nullptr) stamp_form.refuse("`skips` must be a list");
    put_back_replays(replays.get<List>()->values, state);
  }
  return stamp;
}

void OrderStamp::check(const Element& stamp, const State& state) const {
  const Dict& saved = *stamp.get<Dict>();
  const bool is_first_version = integer_in(saved.at("version")) == 1;
  if (is_first_version && !advice_.empty()) {
    throw InvalidArgumentError(
        "set_state: the state is from einkorn 0.1, in which this pipeline had another order; to "
        "go on in that order, " +
        advice_);
  }
  if (parted_stamp_form.matches(stamp)) {
    own_.check(saved, state, "");
    check_parts(parted_stamp_form.list(stamp, "parts", -1), state);
  } else {
    (is_first_version ? first_stamp_form : stamp_form).list(stamp, "order", -1);
    all_.check(saved, state, "");
  }
}

void OrderStamp::check_parts(const std::vector<Element>& saved, const State& state) const {
  std::map<std::string, const Element*> theirs;
  // The lower of the two, for each part that either has.
  std::map<std::string, std::int64_t> starts;
  for (const auto& [name, part] : parts_) starts[name] = part.from;
  for (const Element& part : saved) {
    const std::string name(line_at({part_form.field(part, "name")}, 0));
    const std::int64_t from =
        part_form.to_integer(part_form.field(part, "from"), "from", -1, infinite_size);
    theirs[name] = &part;
    std::int64_t& start = starts.try_emplace(name, from).first->second;
    start = std::min(start, from);
  }
  const auto is_in_both = [&](const std::string& name) {
    return theirs.contains(name) && parts_.contains(name);
  };
  const std::int64_t position = furthest_index(state);
  for (const auto& [name, from] : starts) {
    if (position <= from) continue;
    if (is_in_both(name)) {
      parts_.at(name).check(*theirs.at(name)->get<Dict>(), state, name);
      continue;
    }
    const std::size_t joint = name.rfind(part_joint);
    if (from < 0 || (joint != std::string::npos && !is_in_both(name.substr(0, joint)))) continue;
    theirs.contains(name) ? refuse_order(name, "nothing", "") : refuse_order("nothing", name, "");
  }
}

}  // namespace einkorn
