#include "einkorn/record/example.h"

#include <algorithm>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// What protobuf can read back.
constexpr std::size_t max_example_bytes = (std::size_t{1} << 31) - 1;

std::string_view payload_of(pbf_reader& field) {
  const protozero::data_view view = field.get_view();
  return {view.data(), view.size()};
}

// Calls visit(number, payload) for each field that has a length, and skips the others.
template <typename Visit>
void for_each_payload(std::string_view message, Visit visit) {
  for (pbf_reader field(message.data(), message.size()); field.next();) {
    if (field.wire_type() == pbf_wire_type::length_delimited) {
      const protozero::pbf_tag_type number = field.tag();
      visit(number, payload_of(field));
    } else {
      field.skip();
    }
  }
}

// Calls visit(run) for each run of encoded numbers. A number that is not packed is a run of one.
template <typename Visit>
void for_each_number_run(std::span<const std::string_view> lists, pbf_wire_type unpacked,
                         Visit visit) {
  for (const std::string_view list : lists) {
    for (pbf_reader field(list.data(), list.size()); field.next(1);) {
      if (field.wire_type() == pbf_wire_type::length_delimited) {
        visit(payload_of(field));
        continue;
      }
      const bool is_number = field.wire_type() == unpacked;
      const char* begin = field.data().data();
      field.skip();
      if (is_number) visit(std::string_view(begin, field.data().data()));
    }
  }
}

Tensor read_float_lists(std::span<const std::string_view> lists) {
  std::int64_t count = 0;
  for_each_number_run(lists, pbf_wire_type::fixed32, [&](std::string_view run) {
    if (run.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    count += static_cast<std::int64_t>(run.size() / sizeof(float));
  });
  Tensor tensor = Tensor::allocate(DType::float32, {count});
  char* out = tensor.data<char>();
  for_each_number_run(lists, pbf_wire_type::fixed32,
                      [&](std::string_view run) { out = std::ranges::copy(run, out).out; });
  return tensor;
}

Tensor read_integer_lists(std::span<const std::string_view> lists) {
  std::int64_t count = 0;
  for_each_number_run(lists, pbf_wire_type::varint, [&](std::string_view run) {
    count += std::ranges::count_if(run, [](char byte) { return (byte & 0x80) == 0; });
  });
  Tensor tensor = Tensor::allocate(DType::int64, {count});
  auto* out = tensor.data<std::uint64_t>();
  for_each_number_run(lists, pbf_wire_type::varint, [&](std::string_view run) {
    const char* end = run.data() + run.size();
    for (const char* at = run.data(); at != end;) *out++ = protozero::decode_varint(&at, end);
  });
  return tensor;
}

[[noreturn]] void refuse_example(const protozero::exception& cause) {
  throw CorruptDataError(std::string("the data is not a whole tf.Example: ") + cause.what());
}

void write_feature(protozero::pbf_writer& entry, const FeatureValues& feature) {
  // protozero leaves out a nested message that is empty, but an empty list has a kind.
  std::string list;
  protozero::pbf_writer values(list);
  if (const auto* bytes = std::get_if<0>(&feature.values)) {
    for (const std::string_view value : *bytes) values.add_bytes(1, value.data(), value.size());
  } else if (const auto* floats = std::get_if<1>(&feature.values)) {
    values.add_packed_float(1, floats->begin(), floats->end());
  } else if (const auto* integers = std::get_if<2>(&feature.values)) {
    // protozero's own packing grows a string by one byte at a time.
    const auto packed =
        std::make_unique_for_overwrite<char[]>(integers->size() * protozero::max_varint_length);
    std::size_t size = 0;
    for (const std::int64_t number : *integers)
      size += protozero::add_varint_to_buffer(&packed[size], static_cast<std::uint64_t>(number));
    if (size > 0) values.add_bytes(1, packed.get(), size);
  }
  entry.add_string(1, feature.name.data(), feature.name.size());
  protozero::pbf_writer(entry, 2).add_message(
      static_cast<protozero::pbf_tag_type>(feature.values.index() + 1), list);
}

// A lower bound, for refusing before anything is copied.
std::size_t least_encoded_size(const FeatureValues& feature) {
  if (const auto* floats = std::get_if<1>(&feature.values)) return floats->size_bytes();
  if (const auto* integers = std::get_if<2>(&feature.values)) return integers->size();
  std::size_t total = 0;
  for (const std::string_view value : std::get<0>(feature.values)) total += value.size();
  return total;
}

void check_example_size(std::size_t size) {
  if (size > max_example_bytes) {
    throw LimitExceededError("encode_example: a tf.Example must be smaller than 2 GiB");
  }
}

}  // namespace

std::string_view kind_name(FeatureKind kind) {
  constexpr std::string_view names[] = {"nothing", "bytes", "floats", "integers"};
  return names[static_cast<std::size_t>(kind)];
}

std::span<const ExampleParser::Feature> ExampleParser::parse(std::string_view record) {
  features_.clear();
  lists_.clear();
  try {
    for_each_payload(record, [&](auto outer, std::string_view features) {
      if (outer != 1) return;
      for_each_payload(features, [&](auto inner, std::string_view entry) {
        if (inner == 1) parse_entry(entry);
      });
    });
  } catch (const protozero::exception& cause) {
    refuse_example(cause);
  }
  // Names point into the record, so among equal names this puts the last first.
  std::ranges::sort(features_, [](const Feature& a, const Feature& b) {
    const int order = a.name.compare(b.name);
    return order != 0 ? order < 0 : a.name.data() > b.name.data();
  });
  features_.erase(std::ranges::unique(features_, {}, &Feature::name).begin(), features_.end());
  return features_;
}

void ExampleParser::parse_entry(std::string_view entry) {
  Feature feature{entry.substr(0, 0), FeatureKind::none, lists_.size(), lists_.size()};
  for_each_payload(entry, [&](auto number, std::string_view payload) {
    if (number == 1) feature.name = payload;
    if (number != 2) return;
    for_each_payload(payload, [&](auto kind_number, std::string_view list) {
      if (kind_number > 3) return;
      // Lists of one kind are merged, and one of another kind replaces them.
      const auto kind = static_cast<FeatureKind>(kind_number);
      if (std::exchange(feature.kind, kind) != kind) feature.first_list = lists_.size();
      lists_.push_back(list);
    });
  });
  feature.end_list = lists_.size();
  features_.push_back(feature);
}

std::span<const std::string_view> ExampleParser::bytes(const Feature& feature) {
  bytes_.clear();
  try {
    for (std::size_t i = feature.first_list; i < feature.end_list; ++i) {
      for_each_payload(lists_[i], [&](auto number, std::string_view value) {
        if (number == 1) bytes_.push_back(value);
      });
    }
  } catch (const protozero::exception& cause) {
    refuse_example(cause);
  }
  return bytes_;
}

Tensor ExampleParser::numbers(const Feature& feature) const {
  const auto lists =
      std::span(lists_).subspan(feature.first_list, feature.end_list - feature.first_list);
  try {
    return feature.kind == FeatureKind::floats ? read_float_lists(lists)
                                               : read_integer_lists(lists);
  } catch (const protozero::exception& cause) {
    refuse_example(cause);
  }
}

std::string encode_example(std::vector<FeatureValues> features) {
  std::ranges::sort(features, {}, &FeatureValues::name);
  std::size_t least = 0;
  for (const FeatureValues& feature : features) least += least_encoded_size(feature);
  check_example_size(least);
  std::string record;
  {
    protozero::pbf_writer example(record);
    protozero::pbf_writer map(example, 1);
    for (const FeatureValues& feature : features) {
      protozero::pbf_writer entry(map, 1);
      write_feature(entry, feature);
    }
  }
  check_example_size(record.size());
  return record;
}

}  // namespace einkorn
