#include "einkorn/ops/fill.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {

Parameter fill_parameter(std::string name) {
  const Parameter one = exact_number(std::move(name));
  Parameter parameter = one.by_default(0);
  const auto read_pixel = [one = one.read, each = list_of(one).read](const Element& value) {
    return value.get<List>() != nullptr ? each(value) : one(value);
  };
  parameter.read = read_pixel;
  parameter.read = [read_pixel, by_key = dict_of(parameter).read](const Element& value) {
    return value.get<Dict>() != nullptr ? by_key(value) : read_pixel(value);
  };
  parameter.expected = "a number, one for each channel, or a dict of those by key";
  parameter.annotation = "float | Sequence[float] | Mapping[str, float | Sequence[float]]";
  return parameter;
}

Fill::Fill(Parameters& given, std::string name, const KeyList& keys) : name_(std::move(name)) {
  const auto told = given.get<Element>(name_);
  const auto* dict = told.get<Dict>();
  for (const std::string& key : dict != nullptr ? *dict->keys : keys) {
    if (!has_key(keys, key)) {
      throw InvalidArgumentError(
          fmt::format("{}: `{}` has {}, but `key` does not", given.owner(), name_, quote(key)));
    }
    by_key_.emplace_back(
        key, given.convert<std::vector<double>>(name_, dict != nullptr ? dict->at(key) : told));
  }
}

std::string Fill::pixel(const std::string& key, DType dtype, std::int64_t channels) const {
  const auto found =
      std::ranges::find_if(by_key_, [&](const auto& entry) { return entry.first == key; });
  if (found == by_key_.end() || (found->second.size() == 1 && found->second[0] == 0)) return {};
  std::vector<double> values = found->second;
  if (values.size() == 1) values.resize(channels, found->second[0]);
  if (std::ssize(values) != channels) {
    throw InvalidArgumentError(
        fmt::format("`{}` has {} values, but there are {} channels; a dict gives each key its own",
                    name_, values.size(), channels));
  }
  const Buffer bytes = Buffer::allocate(values.size() * dtype_size(dtype));
  std::vector<double> stored(values.size());
  kernels::convert(DType::float64, values.data(), values.size(), dtype, bytes.data());
  kernels::convert(dtype, bytes.data(), values.size(), DType::float64, stored.data());
  if (dtype < DType::float16 && stored != values) {
    throw InvalidArgumentError(fmt::format("`{}` is {}, which {} cannot hold", name_,
                                           *std::ranges::mismatch(values, stored).in1,
                                           dtype_name(dtype)));
  }
  return std::string(bytes.view());
}

}  // namespace einkorn::ops
