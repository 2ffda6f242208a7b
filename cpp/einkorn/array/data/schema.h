// What is known of an array, or asked of it, whatever its format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "einkorn/array/data/chunk_layout.h"
#include "einkorn/array/data/data_type.h"

namespace einkorn::arrays {

// The physical size of one step along a dimension, such as 4 nm.
struct Unit {
  // Takes "4 nm", 4 or [4, "nm"].
  static Unit from_json(const Json& json);
  Json to_json() const;
  std::string text() const;
  bool operator==(const Unit&) const = default;

  double multiplier = 1;
  std::string base;
};

struct Schema {
  static Schema from_json(const Json& json);
  Json to_json() const;

  // Takes what `other` adds. Throws if they disagree.
  void merge(const Schema& other);
  void set_domain(IndexDomain new_domain);
  bool has_units() const;
  // The schema of a view that `transform` makes.
  Schema through(const IndexTransform& transform) const;

  std::optional<std::size_t> rank;
  std::optional<DataType> dtype;
  std::optional<IndexDomain> domain;
  ChunkLayout layout;
  SharedJson codec;
  SharedJson fill_value;                   // As NdArray::to_json gives it.
  std::vector<std::optional<Unit>> units;  // Empty, or one for each dimension.
};

}  // namespace einkorn::arrays
