#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/shape_pattern.h"
#include "einkorn/record/example.h"

namespace einkorn::ops {
namespace {

using Feature = ExampleParser::Feature;
using FeatureType = FeatureSpec::Type;

std::vector<std::string> names_of(std::span<const Feature> features) {
  std::vector<std::string> names;
  names.reserve(features.size());
  for (const Feature& feature : features) names.emplace_back(feature.name);
  return names;
}

// Turns the features of one record after another into elements.
class ExampleReader {
 public:
  static ExampleReader& of_this_thread() {
    thread_local ExampleReader reader;
    return reader;
  }

  // The record must outlive the calls that follow.
  std::span<const Feature> parse(const Buffer& record) {
    record_ = &record;
    return parser_.parse(record.view());
  }

  const Keys& keys_of(std::span<const Feature> features) {
    if (keys_ && std::ranges::equal(*keys_, features, {}, {}, &Feature::name)) return keys_;
    for (const Feature& feature : features) {
      if (!is_utf8(feature.name)) {
        throw CorruptDataError(fmt::format("the name {} is not UTF-8", quote(feature.name)));
      }
    }
    return keys_ = make_keys(names_of(features));
  }

  Element as_stored(const Feature& feature) {
    if (feature.kind == FeatureKind::floats || feature.kind == FeatureKind::integers) {
      return parser_.numbers(feature);
    }
    return strings(feature, FeatureType::bytes, std::nullopt);
  }

  Element strings(const Feature& feature, FeatureType type,
                  const std::optional<ShapePattern>& pattern) {
    if (feature.kind != FeatureKind::bytes && feature.kind != FeatureKind::none) {
      throw WrongTypeError(fmt::format("expected bytes, but it holds {}", kind_name(feature.kind)));
    }
    const std::span<const std::string_view> values = parser_.bytes(feature);
    if (pattern ? pattern->fit(std::ssize(values)).rank() == 0 : values.size() == 1) {
      return string(values[0], type);
    }
    List list;
    list.values.reserve(values.size());
    for (const std::string_view value : values) list.values.push_back(string(value, type));
    return list;
  }

  Tensor numbers(const Feature& feature, DType dtype) {
    if (feature.kind == FeatureKind::none) return Tensor::allocate(dtype, {0});
    const bool wants_integers = dtype < DType::float16;
    if (feature.kind == FeatureKind::bytes ||
        (feature.kind == FeatureKind::floats && wants_integers)) {
      throw WrongTypeError(
          fmt::format("expected {}, but it holds {}", dtype_name(dtype), kind_name(feature.kind)));
    }
    Tensor stored = parser_.numbers(feature);
    if (stored.dtype == dtype) return stored;
    const auto count = static_cast<std::size_t>(stored.shape[0]);
    // An Example holds a uint64 by its bits.
    if (wants_integers && dtype != DType::uint64) {
      check_range({stored.data<std::int64_t>(), count}, dtype);
    }
    Tensor result = Tensor::allocate(dtype, stored.shape);
    kernels::convert(stored.dtype, stored.buffer.data(), count, dtype, result.buffer.data());
    return result;
  }

 private:
  static void check_range(std::span<const std::int64_t> values, DType dtype) {
    const std::int64_t span = std::int64_t{1}
                              << (dtype == DType::boolean ? 1 : 8 * dtype_size(dtype));
    const std::int64_t lowest = dtype >= DType::int8 && dtype <= DType::int64 ? -span / 2 : 0;
    for (const std::int64_t value : values) {
      if (value < lowest || value >= lowest + span) {
        throw OutOfRangeError(fmt::format("{} cannot hold {}", dtype_name(dtype), value));
      }
    }
  }

  Element string(std::string_view value, FeatureType type) const {
    Buffer view = record_->slice(value.data() - record_->view().data(), value.size());
    if (type == FeatureType::bytes) return Bytes{std::move(view)};
    if (!is_utf8(value)) throw CorruptDataError(fmt::format("{} is not UTF-8", quote(value)));
    return String{std::move(view)};
  }

  ExampleParser parser_;
  const Buffer* record_ = nullptr;
  Keys keys_;
};

class ParseExample : public DefinedOp {
 public:
  using DefinedOp::DefinedOp;

  void apply(Element& element, OpContext& /*context*/) const final {
    std::string_view key;
    try {
      const Buffer& record = element.as_bytes();
      ExampleReader& reader = ExampleReader::of_this_thread();
      element = to_dict(reader, reader.parse(record), key);
    } catch (const Error& error) {
      rethrow_from(name(), error, key);
    }
  }

 private:
  // Keeps `key` at the feature that it is reading, for errors.
  virtual Dict to_dict(ExampleReader& reader, std::span<const Feature> features,
                       std::string_view& key) const = 0;
};

class ParseWholeExample final : public ParseExample {
 public:
  using ParseExample::ParseExample;

 private:
  Dict to_dict(ExampleReader& reader, std::span<const Feature> features,
               std::string_view& key) const override {
    Dict dict{reader.keys_of(features), {}};
    dict.values.reserve(features.size());
    for (const Feature& feature : features) {
      key = feature.name;
      dict.values.push_back(reader.as_stored(feature));
    }
    return dict;
  }
};

std::vector<FeatureSpec> specs_in(Parameters& given) {
  const Dict& features = *given.values().at("features").get<Dict>();
  std::vector<FeatureSpec> specs;
  for (std::size_t i = 0; i < features.values.size(); ++i) {
    FeatureSpec& spec = specs.emplace_back(FeatureSpec{(*features.keys)[i]});
    const Element* type = &features.values[i];
    if (const auto* pair = type->get<List>(); pair != nullptr && pair->values.size() == 2) {
      type = pair->values.data();
      const auto sizes =
          given.convert<std::optional<std::vector<std::int64_t>>>(spec.name, pair->values[1]);
      if (sizes) spec.shape = Shape(*sizes);
    }
    if (type->is_none()) continue;
    const auto word = given.convert<std::string>(spec.name, *type);
    spec.type = word == "bytes" ? FeatureType::bytes
                : word == "str" ? FeatureType::text
                                : FeatureType::numbers;
    if (spec.type == FeatureType::numbers) spec.dtype = given.convert<DType>(spec.name, *type);
  }
  return specs;
}

class ParseFeatures final : public ParseExample {
 public:
  explicit ParseFeatures(Parameters& given) : ParseExample(given), specs_(specs_in(given)) {
    KeyList names;
    for (const FeatureSpec& spec : specs_) {
      names.push_back(spec.name);
      auto& pattern = patterns_.emplace_back();
      if (spec.shape) pattern.emplace(name(), *spec.shape);
      const bool is_numbers = spec.type == FeatureType::numbers;
      if (is_numbers ? !kernels::is_convertible(spec.dtype) : pattern && pattern->rank() > 1) {
        throw InvalidArgumentError(fmt::format(
            "ParseExample: the feature {} cannot be {}", quote(spec.name),
            is_numbers ? dtype_name(spec.dtype) : "bytes or text of more than one dimension"));
      }
    }
    check_distinct(name(), names);
    keys_ = make_keys(std::move(names));
  }

 private:
  Dict to_dict(ExampleReader& reader, std::span<const Feature> features,
               std::string_view& key) const override {
    Dict dict{keys_, {}};
    dict.values.reserve(specs_.size());
    for (std::size_t i = 0; i < specs_.size(); ++i) {
      key = specs_[i].name;
      dict.values.push_back(read(reader, find(features, key), specs_[i], patterns_[i]));
    }
    return dict;
  }

  static const Feature& find(std::span<const Feature> features, std::string_view name) {
    const auto found = std::ranges::lower_bound(features, name, {}, &Feature::name);
    if (found != features.end() && found->name == name) return *found;
    throw MissingKeyError(fmt::format("there is no feature {}; {}", quote(name),
                                      features.empty()
                                          ? "the record has none"
                                          : "the record has " + list_keys(names_of(features))));
  }

  static Element read(ExampleReader& reader, const Feature& feature, const FeatureSpec& spec,
                      const std::optional<ShapePattern>& pattern) {
    if (spec.type == FeatureType::as_stored) return reader.as_stored(feature);
    if (spec.type != FeatureType::numbers) return reader.strings(feature, spec.type, pattern);
    Tensor numbers = reader.numbers(feature, spec.dtype);
    if (pattern) numbers.shape = pattern->fit(numbers.shape[0]);
    return numbers;
  }

  std::vector<FeatureSpec> specs_;
  std::vector<std::optional<ShapePattern>> patterns_;
  Keys keys_;
};

Parameter wanted_features() {
  Parameter parameter = dict_of(tree("features"));
  parameter.holds = Holds::features;
  parameter.expected = "a list of names, or a dict of a dtype or a (dtype, shape) by name";
  parameter.annotation = "Mapping[str, Any] | Sequence[str]";
  return in_cpp(parameter, "std::vector<FeatureSpec>").or_none();
}

OpPtr make_parser(Parameters& given) {
  const bool keeps_all = given.values().at("features").is_none();
  return keeps_all ? construct_op<ParseWholeExample>(given) : construct_op<ParseFeatures>(given);
}

const Registered parse_example = define_op("ParseExample", {wanted_features()}, R"doc(
Parses a serialized `tf.train.Example` into a dict.

Without `features`, the dict has every feature, sorted by name: numbers as 1-D arrays of int64
or float32, a lone bytes value as bytes, and any other number of them as a list.

`features` names those to keep. As a dict it also gives each a dtype, or a `(dtype, shape)`.
A dtype is a number type, `bytes` or `str`, and one size of a shape may be -1.

>>> import einkorn as ek
>>> record = ek.records.encode_example({"label": 3, "text": "hi", "score": 0.5})
>>> ek.ops.ParseExample({"text": str, "label": ("int32", ())}).map(record)
{'text': 'hi', 'label': np.int32(3)}
)doc",
                                           make_parser);

}  // namespace
}  // namespace einkorn::ops
