#include "einkorn/sources/tfds/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/codec/codec.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/core/stack.h"

namespace einkorn::tfds {
namespace {

constexpr std::size_t max_inflated_bytes = std::size_t{1} << 32;

// The shape of `count` values, with its one unknown size worked out.
Shape fit_shape(Shape shape, std::int64_t count) {
  const Shape declared = shape;
  std::optional<std::size_t> unknown;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] >= 0) continue;
    if (unknown) throw UnsupportedError("it has two unknown sizes, but its shape is not stored");
    unknown = axis;
    shape[axis] = 1;
  }
  const auto known = static_cast<std::int64_t>(checked_bytes(DType::uint8, shape));
  if (unknown) shape[*unknown] = known > 0 ? count / known : 0;
  if (shape.count() != count) {
    throw CorruptDataError(
        fmt::format("its {} values do not fit the shape {}", count, declared.text()));
  }
  return shape;
}

// Decodes a file to the feature's dtype and channels. Its height and width must be the feature's.
Tensor decode_image(const Feature& feature, std::string_view file, Strictness strictness) {
  // As TFDS reads it: upright or not.
  const auto reader = open_image(file, strictness);
  const std::int64_t height = reader->height();
  const std::int64_t width = reader->width();
  if ((feature.shape[0] >= 0 && feature.shape[0] != height) ||
      (feature.shape[1] >= 0 && feature.shape[1] != width)) {
    throw CorruptDataError(fmt::format("its image has {} x {} pixels, which is not the shape {}",
                                       height, width, Shape(feature.shape).text()));
  }
  // The four bytes of a pixel are one float.
  const bool is_float = feature.dtype == DType::float32;
  Shape shape{height, width};
  int channels = 1;
  if (feature.shape.size() == 3) {
    const auto asked = static_cast<int>(feature.shape[2]);
    if (!is_float) channels = asked < 0 ? reader->colour_type().channels : asked;
    shape = shape.with_trailing(channels);
  }
  if (feature.dtype != DType::uint8 && !file.starts_with("\x89PNG")) {
    throw CorruptDataError(fmt::format("an image of {} must be a PNG", dtype_name(*feature.dtype)));
  }
  Tensor image = Tensor::allocate(*feature.dtype, shape);
  const DType depth = feature.dtype == DType::uint16 ? DType::uint16 : DType::uint8;
  reader->prepare({is_float ? 4 : channels, depth}, {0, 0, height, width});
  reader->read(image.buffer.data());
  return image;
}

std::int64_t count_items(const Element& items) {
  const auto* tensor = items.get<Tensor>();
  return tensor != nullptr ? tensor->shape[0] : std::ssize(items.get<List>()->values);
}

Element slice_items(const Element& items, std::int64_t begin, std::int64_t count) {
  if (const auto* list = items.get<List>()) {
    return List{
        std::vector<Element>(list->values.begin() + begin, list->values.begin() + begin + count),
        list->kind};
  }
  Tensor part = *items.get<Tensor>();
  const std::size_t size = checked_bytes(part.dtype, part.shape.without_leading());
  part.buffer = part.buffer.slice(begin * size, count * size);
  part.shape[0] = count;
  return part;
}

Element item_at(const Element& items, std::int64_t index) {
  if (const auto* list = items.get<List>()) return list->values[static_cast<std::size_t>(index)];
  Tensor item = items.get<Tensor>()->row(index);
  if (item.shape.rank() == 0 && item.dtype == DType::int64) return *item.data<std::int64_t>();
  if (item.shape.rank() == 0 && item.dtype == DType::boolean) return *item.data<bool>();
  return item;
}

// Tensors of one shape become one.
Element stack_items(const Feature& feature, List items) {
  if (items.values.empty()) {
    Shape shape = Shape(feature.shape).with_leading(0);
    for (std::size_t axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = std::max<std::int64_t>(shape[axis], 0);
    return Tensor::allocate(*feature.dtype, shape);
  }
  std::vector<Element*> pointers;
  for (Element& item : items.values) pointers.push_back(&item);
  std::optional<Element> stacked = stack_reversibly(pointers, {});
  return stacked ? std::move(*stacked) : Element(std::move(items));
}

// One step of a dict of sequences.
Element step_at(const Element& steps, std::int64_t index) {
  const auto* dict = steps.get<Dict>();
  if (dict == nullptr) return steps.is_none() ? Element() : item_at(steps, index);
  Dict step{dict->keys, {}};
  for (const Element& child : dict->values) step.values.push_back(step_at(child, index));
  return step;
}

void count_steps(const Element& steps, std::optional<std::int64_t>& count) {
  if (const auto* dict = steps.get<Dict>()) {
    for (const Element& child : dict->values) count_steps(child, count);
  } else if (steps.get<Tensor>() != nullptr || steps.get<List>() != nullptr) {
    if (count.value_or(count_items(steps)) != count_items(steps)) {
      throw CorruptDataError("the features of a Dataset have unlike numbers of steps");
    }
    count = count_items(steps);
  }
}

// From a dict of sequences to a list of dicts.
Element list_steps(const Element& steps) {
  std::optional<std::int64_t> count;
  count_steps(steps, count);
  List list;
  for (std::int64_t i = 0; i < count.value_or(0); ++i) list.values.push_back(step_at(steps, i));
  return list;
}

}  // namespace

Element Decoder::decode(const Feature& root, const Buffer& record) {
  record_ = &record;
  stored_ = parser_.parse(record.view());
  return decode_feature(root, 0);
}

Element Decoder::decode_feature(const Feature& feature, int depth) {
  switch (feature.kind) {
    case Feature::Kind::dict: {
      Dict dict{feature.names, {}};
      dict.values.reserve(feature.children.size());
      for (const Feature& child : feature.children)
        dict.values.push_back(decode_feature(child, depth));
      return dict;
    }
    case Feature::Kind::sequence:
      return decode_feature(feature.children[0], depth + 1);
    case Feature::Kind::dataset: {
      Element steps = decode_feature(feature.children[0], depth + 1);
      return depth == 0 ? list_steps(steps) : std::move(steps);
    }
    case Feature::Kind::raw:
      return decode_raw(feature);
    default:
      try {
        return decode_leaf(feature, depth);
      } catch (const Error& error) {
        throw_error(error.kind(),
                    fmt::format("the feature {}: {}", quote(feature.key), error.what()));
      }
  }
}

Element Decoder::decode_leaf(const Feature& feature, int depth) {
  if (depth == 0) {
    if (feature.is_optional && find(feature.key + "/value") == nullptr) {
      const ExampleParser::Feature* stored = find(feature.key);
      if (stored == nullptr || stored->kind == FeatureKind::none) return {};
    }
    return item_at(read_items(feature, feature.key, true), 0);
  }
  if (depth == 1) return read_items(feature, feature.key, false);
  Element items = read_items(feature, feature.key + "/ragged_flat_values", false);
  for (int level = depth - 2; level >= 0; --level) {
    const Tensor lengths =
        numbers(fmt::format("{}/ragged_row_lengths_{}", feature.key, level), DType::int64);
    List rows;
    std::int64_t used = 0;
    for (const std::int64_t length :
         std::span(lengths.data<std::int64_t>(), lengths.shape.count())) {
      if (length < 0 || length > count_items(items) - used) break;
      rows.values.push_back(slice_items(items, used, length));
      used += length;
    }
    if (used != count_items(items) || std::ssize(rows.values) != lengths.shape.count()) {
      throw CorruptDataError("the lengths of its rows do not add up to its values");
    }
    items = std::move(rows);
  }
  return items;
}

Element Decoder::read_items(const Feature& feature, const std::string& key, bool is_single) {
  const bool is_image = feature.kind == Feature::Kind::image;
  const auto shape_of = [&](std::int64_t count) {
    return fit_shape((is_image ? Shape() : Shape(feature.shape)).with_leading(is_single ? 1 : -1),
                     count);
  };
  if (feature.dtype && (is_image ? images_.decodes : feature.encoding != Feature::Encoding::none)) {
    List items = read_packed(feature, key);
    if (!is_single) return stack_items(feature, std::move(items));
    fit_shape({1}, std::ssize(items.values));
    return items;
  }
  // TFDS stores a lazily decoded sound as its file.
  const ExampleParser::Feature* stored = find(key);
  const bool is_file = feature.is_sound && stored != nullptr && stored->kind == FeatureKind::bytes;
  if (feature.dtype && !is_image && !is_file) {
    Tensor values = numbers(key, *feature.dtype);
    values.shape = shape_of(values.shape.count());
    return values;
  }
  Element items = List{{}, List::Kind::column};
  for (const std::string_view value : strings(key))
    items.get<List>()->values.emplace_back(share(value));
  if (is_file && (!is_single || count_items(items) == 1)) return items;
  if (is_file) throw CorruptDataError("it does not have one file");
  const Shape shape = shape_of(count_items(items));
  for (std::size_t axis = shape.rank() - 1; axis > 0; --axis) {
    List rows{{}, List::Kind::column};
    for (std::int64_t row = Shape(std::span(shape.begin(), axis)).count(), at = 0; row > 0;
         --row, at += shape[axis]) {
      rows.values.push_back(slice_items(items, at, shape[axis]));
    }
    items = std::move(rows);
  }
  return items;
}

List Decoder::read_packed(const Feature& feature, const std::string& key) {
  List items;
  if (feature.kind == Feature::Kind::image) {
    for (const std::string_view file : strings(key))
      items.values.emplace_back(decode_image(feature, file, images_.strictness));
    return items;
  }
  const bool has_shapes = std::ranges::count(feature.shape, -1) > 1;
  const auto part_key = [&](std::string_view part) {
    return has_shapes ? feature.key + std::string(part) + key.substr(feature.key.size()) : key;
  };
  const Tensor shapes = has_shapes ? numbers(part_key("/shape"), DType::int64) : Tensor();
  const std::span<const std::string_view> values = strings(part_key("/value"));
  const std::size_t rank = feature.shape.size();
  if (has_shapes) fit_shape({std::ssize(values), std::ssize(feature.shape)}, shapes.shape.count());
  const CodecPtr zlib = make_zlib(-1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Buffer bytes = feature.encoding == Feature::Encoding::zlib
                             ? zlib->decode(values[i], max_inflated_bytes)
                             : Buffer::copy_of(values[i]);
    const std::size_t size = dtype_size(*feature.dtype);
    if (bytes.size() % size != 0) throw CorruptDataError("its bytes are no whole number of values");
    const Shape shape(
        has_shapes ? std::span<const std::int64_t>(shapes.data<std::int64_t>() + i * rank, rank)
                   : std::span(feature.shape));
    items.values.emplace_back(Tensor{
        bytes, fit_shape(shape, static_cast<std::int64_t>(bytes.size() / size)), *feature.dtype});
  }
  return items;
}

Element Decoder::decode_raw(const Feature& feature) {
  const auto values_of = [&](const ExampleParser::Feature& stored) -> Element {
    if (stored.kind == FeatureKind::none) return {};
    if (stored.kind != FeatureKind::bytes) return parser_.numbers(stored);
    List list{{}, List::Kind::column};
    for (const std::string_view value : parser_.bytes(stored))
      list.values.emplace_back(share(value));
    return list;
  };
  if (const auto* stored = find(feature.key)) return values_of(*stored);
  const std::string prefix = feature.key.empty() ? "" : feature.key + "/";
  std::vector<std::string> names;
  std::vector<Element> values;
  for (const ExampleParser::Feature& stored : stored_) {
    if (!stored.name.starts_with(prefix)) continue;
    names.emplace_back(stored.name.substr(prefix.size()));
    values.push_back(values_of(stored));
  }
  return Dict{make_keys(std::move(names)), std::move(values)};
}

const ExampleParser::Feature* Decoder::find(std::string_view key) const {
  const auto found = std::ranges::lower_bound(stored_, key, {}, &ExampleParser::Feature::name);
  return found != stored_.end() && found->name == key ? &*found : nullptr;
}

const ExampleParser::Feature* Decoder::require(std::string_view key, FeatureKind kind) const {
  const ExampleParser::Feature* stored = find(key);
  if (stored == nullptr) throw CorruptDataError(fmt::format("the record has no {}", quote(key)));
  if (stored->kind == FeatureKind::none) return nullptr;
  if (stored->kind != kind) {
    throw CorruptDataError(fmt::format("the record has {} for it, and not {}",
                                       kind_name(stored->kind), kind_name(kind)));
  }
  return stored;
}

std::span<const std::string_view> Decoder::strings(std::string_view key) {
  const ExampleParser::Feature* stored = require(key, FeatureKind::bytes);
  return stored != nullptr ? parser_.bytes(*stored) : std::span<const std::string_view>();
}

Tensor Decoder::numbers(std::string_view key, DType dtype) const {
  const bool is_whole = is_integer(dtype) || dtype == DType::boolean;
  const ExampleParser::Feature* stored =
      require(key, is_whole ? FeatureKind::integers : FeatureKind::floats);
  if (stored == nullptr) return Tensor::allocate(dtype, {0});
  return cast_tensor(parser_.numbers(*stored), dtype);
}

// A short value must not keep a large record.
Bytes Decoder::share(std::string_view value) const {
  if (value.size() < record_->size() / 4) return {Buffer::copy_of(value)};
  return {record_->slice(static_cast<std::size_t>(value.data() - record_->view().data()),
                         value.size())};
}

}  // namespace einkorn::tfds
