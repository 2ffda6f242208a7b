#include "einkorn/record/row_examples.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "einkorn/base/error.h"
#include "einkorn/base/values.h"
#include "einkorn/codec/numbers.h"

namespace einkorn {
namespace {

std::optional<FeatureKind> kind_of_part(const Element& part) {
  if (part.get<Bytes>() != nullptr || part.get<String>() != nullptr) return FeatureKind::bytes;
  if (part.get<std::int64_t>() != nullptr || part.get<bool>() != nullptr)
    return FeatureKind::integers;
  if (part.get<double>() != nullptr) return FeatureKind::floats;
  const auto* tensor = part.get<Tensor>();
  if (tensor == nullptr || tensor->dtype == DType::complex64 || tensor->dtype == DType::complex128)
    return std::nullopt;
  return tensor->dtype <= DType::uint64 ? FeatureKind::integers : FeatureKind::floats;
}

template <typename T>
std::vector<T> join_numbers(std::span<const Element> parts) {
  std::vector<T> numbers;
  numbers.reserve(parts.size());
  for (const Element& part : parts) {
    if (const auto* integer = part.get<std::int64_t>()) {
      numbers.push_back(static_cast<T>(*integer));
    } else if (const auto* real = part.get<double>()) {
      numbers.push_back(static_cast<T>(*real));
    } else if (const auto* flag = part.get<bool>()) {
      numbers.push_back(*flag ? 1 : 0);
    } else if (const auto* tensor = part.get<Tensor>(); !tensor->buffer.empty()) {
      const auto count = static_cast<std::size_t>(tensor->shape.count());
      numbers.resize(numbers.size() + count);
      convert_numbers(tensor->dtype, tensor->buffer.data(), dtype_of<T>(),
                      reinterpret_cast<std::uint8_t*>(&numbers[numbers.size() - count]), count);
    }
  }
  return numbers;
}

bool is_inner_list(const Element& value) {
  if (const auto* list = value.get<List>()) return list->kind != List::Kind::tuple;
  const auto* tensor = value.get<Tensor>();
  return tensor != nullptr && tensor->shape.rank() > 0;
}

bool is_flat_tensor(const Element& value) {
  const auto* tensor = value.get<Tensor>();
  return tensor != nullptr && tensor->shape.rank() <= 1;
}

std::vector<Element> items_in(Element& list) {
  const auto* tensor = list.get<Tensor>();
  if (tensor == nullptr) return std::move(list.get<List>()->values);
  std::vector<Element> rows;
  for (std::int64_t row = 0; row < tensor->shape[0]; ++row) rows.emplace_back(tensor->row(row));
  return rows;
}

[[noreturn]] void refuse_mixture(const std::string& name) {
  throw InvalidArgumentError(
      fmt::format("'{}' must hold bytes, strings, floats, 64-bit integers, lists or dicts, and "
                  "only one of those",
                  name));
}

class Flattener {
 public:
  explicit Flattener(const RowEncoder::Opener& open) : open_(open) {}

  // In the order of their names.
  std::vector<FlatFeature> flatten(Element row) && {
    add_value(std::move(row), "");
    std::ranges::sort(features_, {}, &FlatFeature::name);
    const auto twice = std::ranges::adjacent_find(features_, {}, &FlatFeature::name);
    if (twice != features_.end())
      throw InvalidArgumentError(fmt::format("two features are named '{}'", twice->name));
    return std::move(features_);
  }

 private:
  void open(Element& value, const std::string& name) const {
    if (value.get<OpaquePtr>() != nullptr) value = open_(value, name);
  }

  void add_value(Element value, const std::string& name) {
    open(value, name);
    if (auto* dict = value.get<Dict>()) {
      for (std::size_t i = 0; i < dict->values.size(); ++i) {
        const std::string& key = (*dict->keys)[i];
        add_value(std::move(dict->values[i]), name.empty() ? key : fmt::format("{}/{}", name, key));
      }
    } else if (value.get<List>() != nullptr || (is_inner_list(value) && !is_flat_tensor(value))) {
      add_list(items_in(value), name, 0);
    } else if (!value.is_none()) {
      add_feature(name, {std::move(value)});
    }
  }

  void add_list(std::vector<Element> items, const std::string& name, int level) {
    std::vector<Element> nulls;
    std::vector<Element> lengths;
    for (std::size_t place = 0; place < items.size(); ++place) {
      Element& item = items[place];
      open(item, name);
      if (item.is_none()) {
        nulls.push_back(make_value(place));
        lengths.push_back(make_value(-1));
      } else if (is_inner_list(item)) {
        const auto* list = item.get<List>();
        lengths.emplace_back(list != nullptr ? std::ssize(list->values)
                                             : item.get<Tensor>()->shape[0]);
      }
    }
    const bool are_lists = lengths.size() == items.size() && nulls.size() < items.size();
    std::erase_if(items, [](const Element& item) { return item.is_none(); });
    if (!are_lists) {
      if (!nulls.empty()) add_feature(name + "/nulls", std::move(nulls));
      return add_items(std::move(items), name);
    }
    add_feature(fmt::format("{}/row_lengths_{}", name, level), std::move(lengths));
    if (std::ranges::all_of(items, is_flat_tensor)) return add_feature(name, std::move(items));
    std::vector<Element> joined;
    for (Element& list : items) std::ranges::move(items_in(list), std::back_inserter(joined));
    add_list(std::move(joined), name, level + 1);
  }

  void add_items(std::vector<Element> items, const std::string& name) {
    for (Element& item : items) {
      if (is_inner_list(item)) refuse_mixture(name);
      // An entry of Parquet's map.
      auto* pair = item.get<List>();
      if (pair != nullptr && pair->kind == List::Kind::tuple && pair->values.size() == 2)
        item = Element(Dict{make_keys({"key", "value"}), std::move(pair->values)});
    }
    const auto is_dict = [](const Element& item) { return item.get<Dict>() != nullptr; };
    if (items.empty() || !std::ranges::all_of(items, is_dict))
      return add_feature(name, std::move(items));
    std::unordered_map<std::string_view, std::vector<Element>> columns;
    for (std::size_t place = 0; place < items.size(); ++place) {
      Dict& dict = *items[place].get<Dict>();
      for (std::size_t i = 0; i < dict.values.size(); ++i) {
        std::vector<Element>& column = columns[(*dict.keys)[i]];
        column.resize(items.size());
        column[place] = std::move(dict.values[i]);
      }
    }
    for (auto& [key, column] : columns)
      add_list(std::move(column), fmt::format("{}/{}", name, key), 0);
  }

  void add_feature(const std::string& name, std::vector<Element> parts) {
    FlatFeature& feature = features_.emplace_back(FlatFeature{name, std::move(parts)});
    const std::optional<FeatureKind> kind = feature.kind();
    if (!kind) refuse_mixture(name);
    feature.stored_as = *kind;
  }

  const RowEncoder::Opener& open_;
  std::vector<FlatFeature> features_;
};

constexpr std::int64_t exact_in_float32 = 1 << 24;

bool fits_float32(std::int64_t number) {
  if (number >= -exact_in_float32 && number <= exact_in_float32) return true;
  const auto narrow = static_cast<float>(number);
  return narrow < 0x1p63F && static_cast<std::int64_t>(narrow) == number;
}

// A float32 holds a number if it equals it or, as with 0.1, is printed as it.
bool fits_float32(double number) {
  const auto narrow = static_cast<float>(number);
  if (narrow == number || std::isnan(number)) return true;
  if (std::abs(number) > exact_in_float32) return false;
  std::array<char, 32> text{};
  double printed = 0;
  std::from_chars(text.data(), std::to_chars(text.data(), &text.back(), narrow).ptr, printed);
  return printed == number;
}

// The first number of the part that a float32 would change, as Python prints it.
template <typename T>
std::optional<std::string> find_inexact(const Element& part) {
  for (const T number : join_numbers<T>({&part, 1})) {
    if (fits_float32(number)) continue;
    const std::string text = fmt::format("{}", number);
    const bool lacks_point = std::is_same_v<T, double> && text.find_first_of(".e") == text.npos;
    return lacks_point ? text + ".0" : text;
  }
  return std::nullopt;
}

void refuse_large_integers(const Element& part, const std::string& name) {
  const auto* tensor = part.get<Tensor>();
  if (tensor == nullptr || tensor->dtype != DType::uint64) return;
  for (const std::uint64_t number : values_of<std::uint64_t>(*tensor)) {
    if (number <= INT64_MAX) continue;
    throw InvalidArgumentError(
        fmt::format("'{}' has {}, which the int64 of a tf.train.Example cannot hold; store the "
                    "field as text",
                    name, number));
  }
}

[[noreturn]] void refuse_text_and_numbers(const std::string& name,
                                          const std::map<FeatureKind, std::int64_t>& first_rows) {
  std::string found;
  for (const auto& [kind, row] : first_rows) {
    found += fmt::format("{}{} in record {}", found.empty() ? "" : " and ",
                         kind == FeatureKind::bytes ? "text" : kind_name(kind), row);
  }
  throw InvalidArgumentError(
      fmt::format("'{}' has {}; give it one type, with null for a missing value", name, found));
}

}  // namespace

std::optional<FeatureKind> FlatFeature::kind() const {
  FeatureKind all = FeatureKind::none;
  for (const Element& part : parts) {
    const std::optional<FeatureKind> own = kind_of_part(part);
    if (!own) return std::nullopt;
    if (all == FeatureKind::none || all == *own) {
      all = *own;
    } else if (all == FeatureKind::bytes || *own == FeatureKind::bytes) {
      return std::nullopt;
    } else {
      all = FeatureKind::floats;
    }
  }
  return all;
}

std::string encode_flat_features(const std::vector<FlatFeature>& features) {
  std::vector<std::vector<float>> floats;
  std::vector<std::vector<std::int64_t>> integers;
  std::vector<FeatureValues> lists;
  lists.reserve(features.size());
  for (const auto& [name, parts, stored_as] : features) {
    auto& values = lists.emplace_back(FeatureValues{name, {}}).values;
    if (stored_as == FeatureKind::floats) {
      values.emplace<1>(floats.emplace_back(join_numbers<float>(parts)));
    } else if (stored_as == FeatureKind::integers) {
      values.emplace<2>(integers.emplace_back(join_numbers<std::int64_t>(parts)));
    } else {
      for (const Element& part : parts) {
        const auto* text = part.get<String>();
        std::get<0>(values).push_back(
            (text != nullptr ? text->buffer : part.get<Bytes>()->buffer).view());
      }
    }
  }
  return encode_example(std::move(lists));
}

std::optional<RowEncoder::Fault> RowEncoder::survey(Element row, std::int64_t number) {
  for (const auto& [name, parts, kind] : Flattener(open_).flatten(std::move(row))) {
    const auto is_empty = [](const Element& it) { return is_inner_list(it) && it.bytes() == 0; };
    if (std::ranges::all_of(parts, is_empty)) continue;
    Field& field = fields_[name];
    field.first_rows.try_emplace(kind, number);
    if (field.first_rows.contains(FeatureKind::bytes)) {
      if (field.first_rows.size() > 1) refuse_text_and_numbers(name, field.first_rows);
      continue;
    }
    for (const Element& part : parts) {
      refuse_large_integers(part, name);
      if (rounds_floats_ || field.inexact) continue;
      const auto inexact = kind_of_part(part) == FeatureKind::floats
                               ? find_inexact<double>(part)
                               : find_inexact<std::int64_t>(part);
      if (!inexact) continue;
      field.inexact.emplace(
          number, fmt::format("'{}' has {}, which the float32 of a tf.train.Example cannot hold; "
                              "store the field as integers or text, or pass --round-floats",
                              name, *inexact));
    }
    if (field.inexact && field.first_rows.contains(FeatureKind::floats)) return field.inexact;
  }
  return std::nullopt;
}

std::string RowEncoder::encode(Element row) const {
  std::vector<FlatFeature> features = Flattener(open_).flatten(std::move(row));
  for (FlatFeature& feature : features) {
    const auto field = fields_.find(feature.name);
    if (field == fields_.end()) continue;
    // JSON's 1 may stand for 1.0, and its [] for a list of any type.
    const FeatureKind known = field->second.first_rows.begin()->first;
    if (feature.stored_as == FeatureKind::none ||
        (feature.stored_as == FeatureKind::integers && known == FeatureKind::floats)) {
      feature.stored_as = known;
    }
  }
  return encode_flat_features(features);
}

}  // namespace einkorn
