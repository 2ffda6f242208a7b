#include "einkorn/pipeline/state/replays.h"

#include <map>
#include <ranges>

#include "einkorn/base/error.h"
#include "einkorn/base/values.h"

namespace einkorn {
namespace {

constexpr std::string_view replay_key = "replay_from";

void take_replays_under(State& state, List& path, List& replays) {
  if (auto* dict = state.get<Dict>()) {
    if (dict->values.size() == 2 && (*dict->keys)[0] == replay_key) {
      replays.values.emplace_back(List{{path, make_string((*dict->keys)[1]), dict->values[1]}});
      state = State(std::move(dict->values[0]));
      return take_replays_under(state, path, replays);
    }
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      if (dict->values[i].get<Dict>() == nullptr && dict->values[i].get<List>() == nullptr)
        continue;
      path.values.push_back(make_string((*dict->keys)[i]));
      take_replays_under(dict->values[i], path, replays);
      path.values.pop_back();
    }
  } else if (auto* list = state.get<List>()) {
    for (std::size_t i = 0; i < list->values.size(); ++i) {
      path.values.emplace_back(static_cast<std::int64_t>(i));
      take_replays_under(list->values[i], path, replays);
      path.values.pop_back();
    }
  }
}

// Null if there is none.
State* child_of(State& state, const Element& step) {
  state.open();
  if (auto* dict = state.get<Dict>(); dict != nullptr && step.get<String>() != nullptr) {
    return dict->find(step.get<String>()->buffer.view());
  }
  auto* list = state.get<List>();
  const std::int64_t place = integer_in(step).value_or(-1);
  if (list == nullptr || place < 0 || place >= std::ssize(list->values)) return nullptr;
  return &list->values[static_cast<std::size_t>(place)];
}

[[noreturn]] void refuse_replay() {
  throw InvalidArgumentError("set_state: the `skips` of the einkorn key do not fit the state");
}

}  // namespace

List take_replays(State& state) {
  List path;
  List replays;
  take_replays_under(state, path, replays);
  return replays;
}

void put_back_replays(const std::vector<Element>& replays, State& state) {
  std::map<const State*, int> wrappers;
  for (const Element& replay : std::views::reverse(replays)) {
    const auto* parts = replay.get<List>();
    if (parts == nullptr || parts->values.size() != 3) refuse_replay();
    const auto* path = parts->values[0].get<List>();
    const auto* key = parts->values[1].get<String>();
    if (path == nullptr || key == nullptr) refuse_replay();
    State* inner = &state;
    for (const Element& step : path->values) {
      inner = child_of(*inner, step);
      if (inner == nullptr) refuse_replay();
    }
    // Each wrapper adds a level, so a damaged list must not pile them up without end.
    constexpr int most_in_one_place = 100;
    if (++wrappers[inner] > most_in_one_place) refuse_replay();
    *inner = make_dict({{replay_key, *inner}, {key->buffer.view(), parts->values[2]}});
  }
}

}  // namespace einkorn
