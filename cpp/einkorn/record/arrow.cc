#include "einkorn/record/arrow.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/integers.h"
#include "einkorn/codec/numbers.h"
#include "einkorn/json/members.h"

namespace einkorn::arrow {

struct RowReader::Type {
  enum class Kind : std::uint8_t { null, number, binary, view, list, record, dictionary };

  Kind kind = Kind::null;
  DType dtype = DType::uint8;  // Of a number, or of a dictionary's indices.
  bool is_text = false;
  bool is_plain = false;   // A number that has no dtype of its own.
  bool is_column = false;  // A list that is one if it has no null.
  bool is_pair = false;    // A record that is an entry of a map.
  bool is_tensor = false;  // A list that is one if it has no null and is not ragged.
  int offset_bytes = 0;    // Of a binary or a list. With none, each is `width` long.
  std::int64_t width = 0;
  std::optional<Shape> shape;  // Of a list that stands for a tensor, whose `width` items it has.
  Keys keys;
  std::vector<Type> children;
};

namespace {

using Type = RowReader::Type;
using Kind = Type::Kind;

// Empty if there is none.
std::string_view find_metadata(const char* metadata, std::string_view key) {
  if (metadata == nullptr) return {};
  const char* at = metadata + 4;
  const auto next = [&] {
    const std::string_view text(at + 4, load_little<std::uint32_t>(at));
    at = text.data() + text.size();
    return text;
  };
  for (int pairs = load_little<std::int32_t>(metadata); pairs > 0; --pairs) {
    const bool is_wanted = next() == key;
    if (const std::string_view value = next(); is_wanted) return value;
  }
  return {};
}

// Of an "arrow.fixed_shape_tensor", whose metadata the producer has checked.
Shape read_tensor_shape(const Schema& schema) {
  const auto json = parse_json(find_metadata(schema.metadata, "ARROW:extension:metadata"));
  const auto sides = as_integers(json["shape"], "a tensor's shape", 0);
  return Shape(sides);
}

std::optional<DType> number_format(std::string_view format) {
  constexpr std::string_view letters = "bcsilCSILefg";  // In the order of DType.
  const std::size_t found = format.size() == 1 ? letters.find(format[0]) : letters.npos;
  return found == letters.npos ? std::nullopt : std::optional(static_cast<DType>(found));
}

std::size_t list_depth(const Type& type) {
  if (type.kind != Kind::list) return 0;
  return (type.shape ? type.shape->rank() : 1) + list_depth(type.children[0]);
}

Type parse_type(const Schema& schema, RowStyle style, bool in_array, bool is_row = false) {
  const std::string_view format = schema.format;
  const std::string_view extension = find_metadata(schema.metadata, "ARROW:extension:name");
  // Hugging Face stores its Array2D to Array5D as nested lists.
  in_array |= extension.starts_with("datasets.") && extension.ends_with("DExtensionType");
  Type type;
  std::vector<std::string> names;
  for (const Schema* child : std::span(schema.children, schema.child_count)) {
    type.children.push_back(parse_type(*child, style, in_array));
    names.emplace_back(child->name != nullptr ? child->name : "");
  }
  if (const auto dtype = number_format(format)) {
    type.kind = schema.dictionary != nullptr ? Kind::dictionary : Kind::number;
    type.dtype = *dtype;
    if (schema.dictionary != nullptr)
      type.children = {parse_type(*schema.dictionary, style, false)};
  } else if (format == "u" || format == "U" || format == "z" || format == "Z") {
    type.kind = Kind::binary;
    type.is_text = format == "u" || format == "U";
    type.offset_bytes = format == "u" || format == "z" ? 4 : 8;
  } else if (format == "vu" || format == "vz") {
    type.kind = Kind::view;
    type.is_text = format == "vu";
  } else if (format.starts_with("w:") || format.starts_with("+w:")) {
    type.kind = format[0] == '+' ? Kind::list : Kind::binary;
    type.width = std::strtoll(schema.format + format.find(':') + 1, nullptr, 10);
  } else if (format == "+l" || format == "+L" || format == "+m") {
    type.kind = Kind::list;
    type.offset_bytes = format == "+L" ? 8 : 4;
    type.children.at(0).is_pair = format == "+m";
  } else if (format == "+s") {
    type.kind = Kind::record;
    type.keys = make_keys(std::move(names));
    for (Type& field : type.children) field.is_plain = style == RowStyle::grain && !is_row;
  } else if (format != "n") {
    throw UnsupportedError(fmt::format("{} has the Arrow type {}, which is not read natively",
                                       quote(schema.name != nullptr ? schema.name : ""),
                                       quote(format)));
  }
  if (extension == "arrow.fixed_shape_tensor") type.shape = read_tensor_shape(schema);
  if (type.kind == Kind::list && list_depth(type) < Shape::max_rank) {
    const Type& item = type.children.at(0);
    type.is_column = style == RowStyle::grain && item.kind == Kind::binary;
    type.is_tensor =
        item.kind == Kind::number || (item.is_tensor && (item.offset_bytes == 0 || in_array));
  }
  return type;
}

// Below, a row is counted from the array's offset, and a slot from the start of its buffers.

const std::uint8_t* buffer_of(const Array& array, std::int64_t number) {
  return static_cast<const std::uint8_t*>(array.buffers[number]);
}

bool bit_at(const std::uint8_t* bits, std::int64_t slot) {
  return (bits[slot / 8] >> slot % 8) & 1;
}

bool has_null(const Array& array, std::int64_t begin, std::int64_t end) {
  if (array.null_count == 0 || array.buffers[0] == nullptr) return false;
  for (std::int64_t row = begin; row < end; ++row) {
    if (!bit_at(buffer_of(array, 0), array.offset + row)) return true;
  }
  return false;
}

// Where a row's bytes or items begin.
std::int64_t start_of(const Type& type, const Array& array, std::int64_t row) {
  const std::int64_t slot = array.offset + row;
  if (type.offset_bytes == 0) return slot * type.width;
  const std::uint8_t* at = buffer_of(array, 1) + slot * type.offset_bytes;
  return type.offset_bytes == 4 ? load_little<std::int32_t>(at) : load_little<std::int64_t>(at);
}

void check_range(std::int64_t begin, std::int64_t end, std::int64_t size) {
  if (begin < 0 || begin > end || end > size) {
    throw CorruptDataError("an offset in its Arrow data is out of bounds");
  }
}

Buffer copy_into(ValueArena& arena, const std::uint8_t* data, std::size_t size) {
  Buffer copy = arena.allocate(size);
  if (size > 0) std::memcpy(copy.data(), data, size);
  return copy;
}

Tensor read_numbers(DType dtype, const Array& array, std::int64_t row, const Shape& shape,
                    ValueArena& arena) {
  const std::int64_t slot = array.offset + row;
  const auto count = static_cast<std::size_t>(shape.count());
  const std::size_t size = dtype_size(dtype);
  if (dtype != DType::boolean) {
    return {copy_into(arena, buffer_of(array, 1) + slot * size, count * size), shape, dtype};
  }
  Tensor flags{arena.allocate(count), shape, dtype};
  for (std::size_t i = 0; i < count; ++i) {
    flags.data<bool>()[i] = bit_at(buffer_of(array, 1), slot + static_cast<std::int64_t>(i));
  }
  return flags;
}

std::int64_t integer_at(DType dtype, const Array& array, std::int64_t row) {
  const std::uint8_t* at = buffer_of(array, 1) + (array.offset + row) * dtype_size(dtype);
  return with_integer_type(dtype, [at](auto zero) {
    return static_cast<std::int64_t>(load_little<decltype(zero)>(at));
  });
}

Element read_plain_number(DType dtype, const Array& array, std::int64_t row, ValueArena& arena) {
  const std::uint8_t* values = buffer_of(array, 1);
  const std::int64_t slot = array.offset + row;
  if (dtype == DType::boolean) return bit_at(values, slot);
  if (!is_integer(dtype)) {
    double real = 0;
    convert_numbers(dtype, values + slot * dtype_size(dtype), DType::float64,
                    reinterpret_cast<std::uint8_t*>(&real), 1);
    return real;
  }
  const std::int64_t integer = integer_at(dtype, array, row);
  if (dtype == DType::uint64 && integer < 0) return read_numbers(dtype, array, row, {}, arena);
  return integer;
}

// The rows [begin, end) of `array` as one tensor, if they are one.
std::optional<Tensor> read_tensor(const Type* type, const Array* array, std::int64_t begin,
                                  std::int64_t end, ValueArena& arena) {
  Shape shape{end - begin};
  for (; !has_null(*array, begin, end); type = &type->children[0], array = array->children[0]) {
    if (type->kind == Kind::number) return read_numbers(type->dtype, *array, begin, shape, arena);
    const std::int64_t first = begin < end ? start_of(*type, *array, begin) : 0;
    const std::int64_t width =
        begin < end ? start_of(*type, *array, begin + 1) - first : type->width;
    for (std::int64_t row = begin + 2; row <= end && type->offset_bytes != 0; ++row) {
      if (start_of(*type, *array, row) != first + (row - begin) * width) return std::nullopt;
    }
    for (const std::int64_t side : type->shape.value_or(Shape{width})) {
      shape = shape.with_trailing(side);
    }
    end = first + (end - begin) * width;
    begin = first;
    check_range(begin, end, array->children[0]->length);
  }
  return std::nullopt;
}

Buffer read_binary(const Type& type, const Array& array, std::int64_t row, ValueArena& arena) {
  if (type.kind == Kind::binary) {
    const std::int64_t begin = start_of(type, array, row);
    const std::int64_t end = start_of(type, array, row + 1);
    check_range(begin, end, start_of(type, array, array.length));
    return copy_into(arena, buffer_of(array, type.offset_bytes == 0 ? 1 : 2) + begin,
                     static_cast<std::size_t>(end - begin));
  }
  const std::uint8_t* view = buffer_of(array, 1) + 16 * (array.offset + row);
  const auto size = load_little<std::uint32_t>(view);
  if (size <= 12) return copy_into(arena, view + 4, size);
  const std::int64_t number = load_little<std::int32_t>(view + 8);
  const std::int64_t begin = load_little<std::int32_t>(view + 12);
  // The last buffer has the sizes of those that hold the data.
  check_range(number, number + 1, array.buffer_count - 3);
  check_range(begin, begin + size,
              load_little<std::int64_t>(buffer_of(array, array.buffer_count - 1) + 8 * number));
  return copy_into(arena, buffer_of(array, 2 + number) + begin, size);
}

Element read_value(const Type& type, const Array& array, std::int64_t row, ValueArena& arena);

Element read_list(const Type& type, const Array& array, std::int64_t row, ValueArena& arena) {
  const std::int64_t begin = start_of(type, array, row);
  const std::int64_t end = start_of(type, array, row + 1);
  const Array& items = *array.children[0];
  check_range(begin, end, items.length);
  if (type.is_tensor) {
    auto tensor = read_tensor(&type.children[0], &items, begin, end, arena);
    if (tensor && type.shape) tensor->shape = *type.shape;
    if (tensor) return std::move(*tensor);
  }
  List list;
  if (type.is_column && !has_null(items, begin, end)) list.kind = List::Kind::column;
  list.values.reserve(static_cast<std::size_t>(end - begin));
  for (std::int64_t item = begin; item < end; ++item) {
    list.values.push_back(read_value(type.children[0], items, item, arena));
  }
  return list;
}

Element read_record(const Type& type, const Array& array, std::int64_t row, ValueArena& arena) {
  std::vector<Element> fields;
  fields.reserve(type.children.size());
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    fields.push_back(read_value(type.children[i], *array.children[i], array.offset + row, arena));
  }
  if (type.is_pair) return List{std::move(fields), List::Kind::tuple};
  return Dict{type.keys, std::move(fields)};
}

Element read_value(const Type& type, const Array& array, std::int64_t row, ValueArena& arena) {
  if (type.kind == Kind::null || has_null(array, row, row + 1)) return {};
  switch (type.kind) {
    case Kind::number:
      if (type.is_plain) return read_plain_number(type.dtype, array, row, arena);
      return read_numbers(type.dtype, array, row, {}, arena);
    case Kind::list:
      return read_list(type, array, row, arena);
    case Kind::record:
      return read_record(type, array, row, arena);
    case Kind::dictionary: {
      const std::int64_t entry = integer_at(type.dtype, array, row);
      check_range(entry, entry, array.dictionary->length - 1);
      return read_value(type.children[0], *array.dictionary, entry, arena);
    }
    default:
      if (type.is_text) return String{read_binary(type, array, row, arena)};
      return Bytes{read_binary(type, array, row, arena)};
  }
}

std::optional<Element> read_columns(const Type& type, const Array& array, std::int64_t begin,
                                    std::int64_t end) {
  if ((type.kind == Kind::number && !type.is_plain) || type.is_tensor) {
    // An arena of its own aligns it, as a batch must be.
    ValueArena arena;
    std::optional<Tensor> tensor = read_tensor(&type, &array, begin, end, arena);
    return tensor ? std::optional<Element>(std::move(*tensor)) : std::nullopt;
  }
  if (type.kind != Kind::record || type.is_pair || type.children.empty() ||
      has_null(array, begin, end)) {
    return std::nullopt;
  }
  Dict columns{type.keys, {}};
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    std::optional<Element> column = read_columns(type.children[i], *array.children[i],
                                                 array.offset + begin, array.offset + end);
    if (!column) return std::nullopt;
    columns.values.push_back(std::move(*column));
  }
  return columns;
}

}  // namespace

RowReader::RowReader(const Schema& schema, RowStyle style)
    : type_(std::make_unique<Type>(parse_type(schema, style, false, true))) {}

RowReader::~RowReader() = default;

Element RowReader::read(const Array& array, std::int64_t row, ValueArena& arena) const {
  return read_value(*type_, array, row, arena);
}

std::optional<Element> RowReader::read_stacked(const Array& array, std::int64_t begin,
                                               std::int64_t end) const {
  return read_columns(*type_, array, begin, end);
}

}  // namespace einkorn::arrow
