// Turns the rows of a table or of JSON into tf.Examples, or refuses a field whose meaning one would
// not keep.
//
// Nested names are joined by "/", as in TFDS, and a list of dicts gives a list for each key. The
// lengths of inner lists and the places of nulls become features of their own, so nothing is lost.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/base/element.h"
#include "einkorn/record/example.h"

namespace einkorn {

// Each part is bytes, a string, a number or a tensor of real numbers.
struct FlatFeature {
  // Nothing if a part is none of those, or if text is among numbers.
  std::optional<FeatureKind> kind() const;

  std::string name;
  std::vector<Element> parts;
  FeatureKind stored_as = FeatureKind::none;  // With none, as bytes.
};

std::string encode_flat_features(const std::vector<FlatFeature>& features);

// For one thread at a time. Its methods throw an InvalidArgumentError for a row that it refuses.
class RowEncoder {
 public:
  // Gives a native tree for an opaque value under that name, or throws.
  using Opener = std::function<Element(const Element& value, const std::string& name)>;
  RowEncoder(bool rounds_floats, Opener open)
      : rounds_floats_(rounds_floats), open_(std::move(open)) {}

  // The number of a row, and what is wrong with it.
  using Fault = std::pair<std::int64_t, std::string>;
  // Call it for every row that may not fit, before any is encoded. It may find the fault of an
  // earlier row: an integer that is too long for a field that turns out to hold floats.
  std::optional<Fault> survey(Element row, std::int64_t number);
  // A field that was ever a float always is.
  std::string encode(Element row) const;

 private:
  // What the rows so far have had under one name.
  struct Field {
    std::map<FeatureKind, std::int64_t> first_rows;
    std::optional<Fault> inexact;  // The first number that a float32 would change.
  };

  bool rounds_floats_;
  Opener open_;
  std::map<std::string, Field> fields_;
};

}  // namespace einkorn
