#include "einkorn/pipeline/packing/row_layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/values.h"

namespace einkorn {
namespace {

using FeaturePath = decltype(PackedFeature::path);

bool is_among(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

Element setting_under(const Element& settings, const FeaturePath::value_type& step) {
  const auto* key = std::get_if<std::string>(&step);
  if (const auto* dict = settings.get<Dict>()) {
    const Element* found = key != nullptr ? dict->find(*key) : nullptr;
    return found != nullptr ? *found : Element();
  }
  const auto* list = settings.get<List>();
  if (list == nullptr) return settings;
  if (key != nullptr || std::get<std::size_t>(step) >= list->values.size()) {
    throw InvalidArgumentError(
        "packing: alignments and paddings must be shaped like length_struct");
  }
  return list->values[std::get<std::size_t>(step)];
}

std::int64_t feature_integer(const Element& value, std::string_view what, const std::string& name) {
  if (const auto* integer = value.get<std::int64_t>()) return *integer;
  throw WrongTypeError(fmt::format("packing: the {} of {} must be an integer, but is {}", what,
                                   quote(name), value.describe()));
}

// Appends the features under `lengths`, and replaces each leaf by the feature's number.
void number_features(Element& lengths, const PackedFeature& place, const Element& alignments,
                     const Element& paddings, std::vector<PackedFeature>& features) {
  const auto descend = [&](Element& child, const FeaturePath::value_type& step, std::string word) {
    PackedFeature inner = place;
    inner.name.append(place.path.empty() ? "" : "/").append(word);
    inner.path.push_back(step);
    number_features(child, inner, setting_under(alignments, step), setting_under(paddings, step),
                    features);
  };
  if (auto* dict = lengths.get<Dict>()) {
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      descend(dict->values[i], (*dict->keys)[i], (*dict->keys)[i]);
    }
  } else if (auto* list = lengths.get<List>()) {
    for (std::size_t i = 0; i < list->values.size(); ++i) {
      descend(list->values[i], i, std::to_string(i));
    }
  } else {
    PackedFeature& feature = features.emplace_back(place);
    feature.length = feature_integer(lengths, "length", place.name);
    if (!alignments.is_none()) {
      feature.alignment = feature_integer(alignments, "alignment", place.name);
    }
    const auto* integer = paddings.get<std::int64_t>();
    if (integer == nullptr || *integer != 0) feature.padding = paddings;
    lengths = std::ssize(features) - 1;
  }
}

enum LeafKind : std::uint8_t { leaf_values, leaf_segment_ids, leaf_positions };

Element form_of(Element numbers, LeafKind kind) {
  if (const auto* number = numbers.get<std::int64_t>()) return 3 * *number + kind;
  auto* dict = numbers.get<Dict>();
  for (Element& child : dict != nullptr ? dict->values : numbers.get<List>()->values) {
    child = form_of(std::move(child), kind);
  }
  return numbers;
}

}  // namespace

RowLayout dict_layout(const FeatureSettings& settings) {
  RowLayout layout;
  Element numbers = settings.lengths;
  const auto* top = numbers.get<Dict>();
  if (top == nullptr) {
    throw WrongTypeError("packing: length_struct must be a dict from features to lengths");
  }
  number_features(numbers, {}, settings.alignments, settings.paddings, layout.features);
  for (PackedFeature& feature : layout.features) {
    feature.is_meta = is_among(settings.meta_features, std::get<std::string>(feature.path[0]));
    if (is_among(settings.bos_features, feature.name)) feature.first_token = settings.first_token;
  }

  Dict form = make_dict({});
  for (std::size_t i = 0; i < top->values.size(); ++i) {
    const std::string& name = (*top->keys)[i];
    set_field(form, name, form_of(top->values[i], leaf_values));
    if (is_among(settings.meta_features, name)) continue;
    if (top->values[i].get<std::int64_t>() == nullptr) {
      throw InvalidArgumentError(
          fmt::format("packing: {} is nested, so it must be among the meta_features", quote(name)));
    }
    set_field(form, name + "_segment_ids", form_of(top->values[i], leaf_segment_ids));
    set_field(form, name + "_positions", form_of(top->values[i], leaf_positions));
  }
  for (const std::string& name : settings.meta_features) {
    if (!settings.lists_other_meta || top->find(name) != nullptr) continue;
    layout.listed_keys.push_back(name);
    set_field(form, name, -std::ssize(layout.listed_keys));
  }
  layout.form = std::move(form);
  return layout;
}

RowLayout triple_layout(const Element& lengths) {
  RowLayout layout;
  Element numbers = lengths;
  number_features(numbers, {}, {}, {}, layout.features);
  layout.form = List{{form_of(numbers, leaf_values), form_of(numbers, leaf_segment_ids),
                      form_of(numbers, leaf_positions)},
                     List::Kind::tuple};
  return layout;
}

std::size_t find_group_feature(const RowLayout& layout, const std::string& name) {
  std::vector<std::string> names;
  for (const PackedFeature& feature : layout.features) {
    if (feature.name == name) return names.size();
    names.push_back(feature.name);
  }
  throw InvalidArgumentError(fmt::format(
      "packing: shuffle_bins_group_by_feature {} is not among {}", quote(name), list_keys(names)));
}

}  // namespace einkorn
