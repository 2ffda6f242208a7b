#include "einkorn/ops/loading.h"

namespace einkorn::ops {

KeyList load_keys(Parameters& parameters) {
  const auto keys = parameters.get<std::optional<KeyList>>("key", {});
  if (keys && keys->empty()) parameters.refuse("key", "null or at least one name", List());
  return keys.value_or(KeyList());
}

std::pair<KeyList, KeyList> load_nearest(Parameters& parameters) {
  const auto given = parameters.get<Element>("nearest", {});
  KeyList nearest;
  KeyList blended;
  if (const bool* for_all = given.get<bool>()) {
    const KeyList keys = load_keys(parameters);
    (*for_all ? nearest : blended) = keys.empty() ? KeyList{""} : keys;
  } else if (const auto* by_key = given.get<Dict>()) {
    for (std::size_t i = 0; i < by_key->values.size(); ++i) {
      const bool is_nearest = parameters.convert<bool>("nearest", by_key->values[i]);
      (is_nearest ? nearest : blended).push_back((*by_key->keys)[i]);
    }
  } else if (!given.is_none()) {
    nearest = parameters.convert<KeyList>("nearest", given);
  }
  return {std::move(nearest), std::move(blended)};
}

void save_nearest(Dict& saved, const KeyList& keys, const KeyList& nearest,
                  const KeyList& blended) {
  if (blended.empty()) {
    if (nearest.empty()) return;
    set_field(saved, "nearest", keys[0].empty() ? Element(true) : make_value(nearest));
    return;
  }
  Dict by_key = make_dict({});
  for (const std::string& key : nearest) set_field(by_key, key, true);
  for (const std::string& key : blended) set_field(by_key, key, false);
  const bool blends_all = nearest.empty() && by_key.values.size() == keys.size();
  set_field(saved, "nearest", blends_all ? Element(false) : Element(std::move(by_key)));
}

bool load_check_shapes(Parameters& parameters) { return parameters.get("check_shapes", true); }

Size load_size(Parameters& parameters) {
  const auto sides = parameters.get<std::vector<std::int64_t>>("size");
  if (sides.empty() || sides.size() > 2) {
    parameters.refuse("size", "an integer or [height, width]", make_value(sides));
  }
  return {sides.front(), sides.back()};
}

Element save_size(Size size) { return make_value(std::vector{size.height, size.width}); }

Element save_shape(const Shape& shape) {
  return make_value(std::vector<std::int64_t>(shape.begin(), shape.end()));
}

}  // namespace einkorn::ops
