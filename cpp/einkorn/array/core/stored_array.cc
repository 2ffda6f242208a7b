#include "einkorn/array/core/stored_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/base/error.h"
#include "einkorn/json/transforms.h"

namespace einkorn::arrays {

BlockLayout BlockLayout::dense(const DataType& dtype, Indices shape, const Dims& order,
                               std::string_view fill) {
  BlockLayout layout;
  layout.dtype = dtype;
  layout.bytes = checked_product(shape, static_cast<Index>(dtype.size));
  if (layout.bytes > max_block_bytes) {
    throw LimitExceededError(fmt::format("a chunk of shape {} has {} bytes, and the limit is {}",
                                         list_text(shape), layout.bytes, max_block_bytes));
  }
  layout.strides = dense_strides(shape, dtype.size, order);
  layout.fill_strides.resize(shape.size());
  layout.shape = std::move(shape);
  layout.fill = Buffer::copy_of(fill);
  if (dtype.is_variable()) {
    const auto element =
        std::make_shared<std::pair<std::string_view, Buffer>>(layout.fill.view(), layout.fill);
    layout.fill = {element, &element->first, sizeof(std::string_view)};
  }
  return layout;
}

Buffer BlockLayout::filled() const {
  Buffer block = Buffer::allocate(bytes);
  std::memcpy(block.data(), fill.data(), fill.size());
  for (std::size_t done = fill.size(); done < bytes; done *= 2) {
    std::memcpy(block.data() + done, block.data(), std::min(done, bytes - done));
  }
  return block;
}

bool BlockLayout::is_fill(const Buffer& block) const {
  if (dtype.is_variable()) {
    const auto* texts = reinterpret_cast<const std::string_view*>(block.data());
    const std::string_view wanted = *reinterpret_cast<const std::string_view*>(fill.data());
    return std::all_of(texts, texts + bytes / dtype.size,
                       [&](auto text) { return text == wanted; });
  }
  return std::memcmp(block.data(), fill.data(), fill.size()) == 0 &&
         std::memcmp(block.data(), block.data() + fill.size(), bytes - fill.size()) == 0;
}

void ChunkCodec::decode_into(const Buffer& stored, std::span<const Index> extent,
                             std::span<std::uint8_t> block) const {
  std::copy_n(decode(stored, extent).data(), block.size(), block.data());
}

Box StoredArray::chunk_box(std::span<const Index> cell) const {
  Box box(cell.size());
  for (std::size_t i = 0; i < cell.size(); ++i) {
    box[i].min = grid_origin[i] + cell[i] * block.shape[i];
    box[i].max = box[i].min + block.shape[i] - 1;
  }
  return box;
}

Box StoredArray::clip(Box box) const {
  for (std::size_t i = 0; i < box.size(); ++i) box[i] = box[i].intersect(domain[i].bounds);
  return box;
}

Schema StoredArray::full_schema() const {
  Schema full = schema;
  full.set_domain(domain);
  full.dtype = block.dtype;
  return full;
}

std::string numbered_key(std::string_view prefix, std::span<const Index> cell, char separator) {
  std::string key(prefix);
  for (const Index number : cell) {
    if (!key.empty()) key += separator;
    key += std::to_string(number);
  }
  return key.empty() ? "0" : key;
}

void use_numbered_keys(StoredArray& array, std::size_t rank, const std::string& prefix,
                       char separator) {
  Indices chunks_per_value;
  for (std::size_t i = 0; i < rank; ++i) {
    chunks_per_value.push_back(array.value_shape[i] / array.block.shape[i]);
  }
  array.key_of = [=](std::span<const Index> cell) {
    std::array<Index, max_rank> value{};
    for (std::size_t i = 0; i < rank; ++i) value[i] = cell[i] / chunks_per_value[i];
    return numbered_key(prefix, std::span(value).first(rank), separator);
  };
  array.box_of = [=, shape = array.value_shape](std::string_view key) -> std::optional<Box> {
    Indices value(rank);
    Box box(shape.size());
    std::size_t at = prefix.empty() ? 0 : prefix.size() + 1;
    for (std::size_t i = 0; i < rank; ++i) {
      if (at >= key.size()) return std::nullopt;
      at = std::from_chars(&key[at], key.data() + key.size(), value[i]).ptr - key.data() + 1;
      if (value[i] < 0 || value[i] >= infinity / shape[i]) return std::nullopt;
      box[i] = Interval::sized(value[i] * shape[i], shape[i]);
    }
    if (numbered_key(prefix, value, separator) != key) return std::nullopt;
    return box;
  };
}

Buffer pad_block(const BlockLayout& layout, const Buffer& elements, std::span<const Index> shape,
                 std::span<const Index> strides) {
  const bool is_whole = std::ranges::equal(shape, layout.shape);
  if (is_whole && std::ranges::equal(strides, layout.strides)) return elements;
  Buffer block = is_whole ? Buffer::allocate(layout.bytes) : layout.filled();
  StridedCopy(shape, strides, layout.strides, layout.dtype.size).run(elements.data(), block.data());
  return block;
}

IndexDomain zero_based_domain(const Json& shape, const Json& labels, const Schema& schema) {
  std::optional<IndexDomain> domain = schema.domain;
  if (!shape.is_null()) {
    const IndexDomain stated = resizable_domain(as_integers(shape, "the shape", 0), labels);
    domain = domain ? merge_domains(*domain, stated) : stated;
  }
  if (!domain) throw InvalidArgumentError("a new array needs a shape or a domain");
  for (Dim& dim : *domain) {
    if (dim.implicit_lower && dim.bounds.min == -infinity) dim.bounds.min = 0;
    if (dim.bounds.min != 0 || !dim.bounds.finite()) {
      throw InvalidArgumentError(
          fmt::format("the domain {} must be finite and begin at 0", domain_text(*domain)));
    }
  }
  return *domain;
}

Indices stored_chunk_shape(const Json& chunks, std::string_view name, const Indices& shape) {
  Indices sizes = as_integers(chunks, name, 0, shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (sizes[i] == 0 && shape[i] > 0) refuse_json(name, chunks, "positive");
    sizes[i] = std::max<Index>(sizes[i], 1);
  }
  return sizes;
}

IndexDomain resizable_domain(const Indices& shape, const Json& labels) {
  IndexDomain domain = domain_of_shape(shape);
  if (!labels.is_null() && (!labels.is_array() || labels.size() != shape.size())) {
    refuse_json("the names of the dimensions", labels, "a list with one for each");
  }
  bool unique = true;
  for (const Json& label : labels) {
    unique = unique && (label.is_null() || label == Json("") ||
                        std::count(labels.begin(), labels.end(), label) == 1);
  }
  for (std::size_t i = 0; i < shape.size(); ++i) {
    domain[i].implicit_upper = true;
    if (unique && !labels.is_null() && !labels[i].is_null()) {
      domain[i].label = as_string(labels[i], "a dimension's name");
    }
  }
  return domain;
}

std::optional<std::size_t> describe_zero_based(const Json& shape, const Json& labels,
                                               const Json& chunk_shape, const Schema& schema,
                                               Json& described) {
  std::optional<std::size_t> rank = schema.rank;
  for (const Json* list : {&shape, &labels, &chunk_shape}) {
    if (list->is_array()) merge_rank(rank, list->size());
  }
  if (!rank) return rank;
  described["chunk_layout"]["grid_origin"] = Indices(*rank);
  if (!chunk_shape.is_null()) described["chunk_layout"]["write_chunk"]["shape"] = chunk_shape;
  if (shape.is_null() && labels.is_null() && !schema.domain) return rank;
  IndexDomain domain = resizable_domain(
      shape.is_null() ? Indices(*rank) : as_integers(shape, "the shape", 0), labels);
  for (Dim& dim : domain) {
    if (shape.is_null()) dim.bounds.max = infinity;
  }
  if (schema.domain) domain = merge_domains(domain, *schema.domain);
  for (Dim& dim : domain) dim.implicit_upper = true;
  described["domain"] = domain_to_json(domain);
  return rank;
}

Json metadata_constraints(const Json& spec, std::string_view name, const Schema& schema,
                          std::string_view driver) {
  Json metadata = member(spec, name).is_null() ? Json::object() : member(spec, name);
  require_object(metadata, name);
  if (schema.codec) {
    Json codec = *schema.codec;
    if (codec["driver"] != driver) refuse_json("the codec's driver", codec["driver"], driver);
    codec.erase("driver");
    merge_json(metadata, codec, name);
  }
  return metadata;
}

Dims dims_in_order(std::size_t rank, Order order) {
  Dims dims(rank);
  for (std::size_t i = 0; i < rank; ++i) dims[i] = order == Order::c ? i : rank - 1 - i;
  return dims;
}

}  // namespace einkorn::arrays
