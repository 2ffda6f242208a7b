// Reads and writes tf.train.Example, a map from names to lists of bytes, floats or integers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "einkorn/base/tensor.h"

namespace einkorn {

enum class FeatureKind : std::uint8_t { none, bytes, floats, integers };

std::string_view kind_name(FeatureKind kind);

// Parses one record after another without allocating. What it returns points into the record.
// Every method throws a CorruptDataError if what it reads is malformed. For one thread at a time.
class ExampleParser {
 public:
  struct Feature {
    std::string_view name;
    FeatureKind kind = FeatureKind::none;
    // The messages that hold its values: nearly always one.
    std::size_t first_list = 0;
    std::size_t end_list = 0;
  };

  // The features, sorted by name. Of those with one name, the last counts.
  std::span<const Feature> parse(std::string_view record);

  // The values of a feature of the latest record. The span lasts until the next call.
  std::span<const std::string_view> bytes(const Feature& feature);
  // One dimension of float32 or int64.
  Tensor numbers(const Feature& feature) const;

 private:
  void parse_entry(std::string_view entry);

  std::vector<Feature> features_;
  std::vector<std::string_view> lists_;
  std::vector<std::string_view> bytes_;
};

struct FeatureValues {
  std::string_view name;
  std::variant<std::vector<std::string_view>, std::span<const float>, std::span<const std::int64_t>>
      values;
};

// Features are written in the order of their names, so equal examples give equal bytes.
std::string encode_example(std::vector<FeatureValues> features);

}  // namespace einkorn
