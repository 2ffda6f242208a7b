// Reads rows of Arrow arrays, as the Arrow C data interface hands them over, into elements.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "einkorn/base/element.h"
#include "einkorn/record/value_arena.h"

namespace einkorn::arrow {

// These two are laid out as the interface's ArrowSchema and ArrowArray.
struct Schema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t child_count;
  Schema** children;
  Schema* dictionary;
  void (*release)(Schema*);
  void* private_data;
};

struct Array {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t buffer_count;
  std::int64_t child_count;
  const void** buffers;
  Array** children;
  Array* dictionary;
  void (*release)(Array*);
  void* private_data;
};

enum class RowStyle : std::uint8_t {
  typed,  // Every number keeps its dtype.
  grain,  // As Grain's: a number in a struct has 64 bits, and a list of strings is a column.
};

// Immutable. A null is None, a list of numbers a tensor, a struct a dict, a map a list of pairs,
// and a dictionary its values.
class RowReader {
 public:
  // Throws an UnsupportedError for a type that no element can hold, such as a timestamp.
  RowReader(const Schema& schema, RowStyle style);
  ~RowReader();

  // `array` is of this type, and has such a row.
  Element read(const Array& array, std::int64_t row, ValueArena& arena) const;
  // The rows [begin, end), stacked, if they are numbers or tensors of one shape, with no null.
  std::optional<Element> read_stacked(const Array& array, std::int64_t begin,
                                      std::int64_t end) const;

  struct Type;

 private:
  std::unique_ptr<const Type> type_;
};

}  // namespace einkorn::arrow
