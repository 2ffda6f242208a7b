#include "einkorn/pipeline/core/padding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/core/stack.h"

namespace einkorn {
namespace {

// An array, or a list of numbers.
bool has_length(Element* value) {
  value->coerce();
  if (const auto* tensor = value->get<Tensor>()) return tensor->shape.rank() > 0;
  auto* list = value->get<List>();
  return list != nullptr && list->kind == List::Kind::list &&
         std::ranges::all_of(list->values, [](Element& item) {
           item.coerce();
           const bool is_number = item.get<std::int64_t>() != nullptr ||
                                  item.get<double>() != nullptr || item.get<bool>() != nullptr;
           return is_number || item.get<Tensor>() != nullptr || has_length(&item);
         });
}

void repeat_value(const Buffer& value, std::size_t bytes, std::uint8_t* out) {
  if (bytes == 0) return;
  std::memcpy(out, value.data(), value.size());
  for (std::size_t done = value.size(); done < bytes; done *= 2)
    std::memcpy(out + done, out, std::min(done, bytes - done));
}

}  // namespace

std::vector<Parameter> padding_parameters(std::vector<Parameter> first, bool pads_by_default) {
  Parameter pad = list_of(text("pad")).by_default(pads_by_default);
  pad.expected = "True or False, names, or a dict of axes by name";
  pad.read = [names = pad.read, axes = dict_of(integer("")).read](const Element& value) {
    return value.get<bool>() != nullptr   ? std::optional(value)
           : value.get<Dict>() != nullptr ? axes(value)
                                          : names(value);
  };
  Parameter value = exact_number("pad_value").by_default(0);
  value.expected += ", or a dict of them by name";
  value.read = [one = value.read, each = dict_of(value).read](const Element& given) {
    return given.get<Dict>() != nullptr ? each(given) : one(given);
  };
  first.insert(first.end(), {pad, value});
  return first;
}

std::size_t axis_in(const Shape& shape, int axis) {
  const auto rank = static_cast<int>(shape.rank());
  if (axis < -rank || axis >= rank)
    throw InvalidArgumentError(fmt::format("the shape {} has no axis {}", shape.text(), axis));
  return (axis + rank) % rank;
}

std::shared_ptr<const BatchPadding> BatchPadding::of(Parameters& given) {
  const bool* for_all = given.values().at("pad").get<bool>();
  return for_all != nullptr && !*for_all ? nullptr : std::make_shared<BatchPadding>(given);
}

BatchPadding::BatchPadding(Parameters& given) : values_(given.get<Element>("pad_value")) {
  const auto told = given.get<Element>("pad");
  pads_all_ = told.get<bool>() != nullptr && *told.get<bool>();
  if (const auto* dict = told.get<Dict>()) {
    for (const std::string& key : *dict->keys)
      axes_[key] = given.convert<int>("pad", dict->at(key));
  } else if (told.get<List>() != nullptr) {
    for (const std::string& key : given.get<std::vector<std::string>>("pad")) axes_[key] = 0;
  }
}

void BatchPadding::fix_length(const std::string& key, int axis, std::int64_t length) {
  axes_[key] = axis;
  fixed_ = {key, length};
}

std::optional<int> BatchPadding::axis_for(const std::string& key,
                                          std::span<Element* const> values) const {
  if (const auto named = axes_.find(key); named != axes_.end()) return named->second;
  return pads_all_ && std::ranges::all_of(values, has_length) ? std::optional(0) : std::nullopt;
}

Element BatchPadding::stack_under(const std::string& key, std::span<Element* const> values) const {
  for (Element* value : values) value->open();
  const auto are_all = [&](auto is_alike) { return std::ranges::all_of(values, is_alike); };
  if (are_all([](Element* value) { return value->get<Dict>() != nullptr; }))
    return stack_dicts(values);
  const auto is_like_first = [&](Element* value) {
    const auto* list = value->get<List>();
    return list != nullptr && list->kind == List::Kind::tuple &&
           list->values.size() == values[0]->get<List>()->values.size();
  };
  if (are_all(is_like_first)) {
    List batch{{}, List::Kind::tuple};
    for (std::size_t k = 0; k < values[0]->get<List>()->values.size(); ++k) {
      std::vector<Element*> children;
      for (Element* value : values) children.push_back(&value->get<List>()->values[k]);
      batch.values.push_back(stack_under(key, children));
    }
    return batch;
  }
  Tensor lengths;
  const std::optional<int> axis = axis_for(key, values);
  return axis ? pad(key, values, *axis, lengths) : einkorn::stack(values);
}

Element BatchPadding::stack_dicts(std::span<Element* const> values) const {
  const Keys keys = values[0]->get<Dict>()->keys;
  const auto has_these_keys = [&](Element* value) {
    return std::ranges::is_permutation(*value->get<Dict>()->keys, *keys);
  };
  // That says how they differ.
  if (!std::ranges::all_of(values, has_these_keys)) return einkorn::stack(values);
  std::vector<std::string> names;
  std::vector<Element> columns;
  for (const std::string& key : *keys) {
    std::vector<Element*> children;
    for (Element* value : values) children.push_back(value->get<Dict>()->find(key));
    names.push_back(key);
    const std::optional<int> axis = axis_for(key, children);
    if (!axis) {
      columns.push_back(stack_under(key, children));
      continue;
    }
    names.push_back(key + "_length");
    if (std::ranges::count(*keys, names.back()) > 0) {
      throw InvalidArgumentError(fmt::format(
          "batch: the elements have the key {} already, which is for the lengths; rename it",
          quote(names.back())));
    }
    Tensor lengths;
    columns.emplace_back(pad(key, children, *axis, lengths));
    columns.emplace_back(std::move(lengths));
  }
  return Dict{make_keys(std::move(names)), std::move(columns)};
}

Tensor BatchPadding::value_for(const std::string& key, DType dtype) const {
  const auto* by_key = values_.get<Dict>();
  const Element* named = by_key != nullptr ? by_key->find(key) : &values_;
  const Tensor given = Element(named != nullptr ? *named : std::int64_t{0}).as_tensor();
  Tensor value = cast_tensor(given, dtype);
  if (find_changed_value(given, value))
    throw InvalidArgumentError(fmt::format("{} cannot hold the pad_value", dtype_name(dtype)));
  return value;
}

Tensor BatchPadding::pad(const std::string& key, std::span<Element* const> values, int axis,
                         Tensor& lengths) const try {
  // An empty list has no dtype and no shape of its own.
  const auto is_blank = [](Element* value) {
    return value->get<List>() != nullptr && value->get<List>()->values.empty();
  };
  std::vector<const Tensor*> arrays;
  std::vector<DType> dtypes;
  for (Element* value : values) {
    value->coerce();
    arrays.push_back(is_blank(value) ? nullptr : &value->as_tensor());
    if (arrays.back() != nullptr) dtypes.push_back(arrays.back()->dtype);
  }
  const auto first = std::ranges::find_if(arrays, std::identity());
  Shape shape = first != arrays.end() ? (*first)->shape : Shape{0};
  const std::size_t along = axis_in(shape, axis);
  const bool are_alike = std::ranges::adjacent_find(dtypes, std::not_equal_to()) == dtypes.end();
  const std::optional<DType> dtype = dtypes.empty() ? DType::float64
                                     : are_alike    ? dtypes[0]
                                                    : common_dtype(dtypes);
  if (!dtype) throw InvalidArgumentError("its dtypes differ");

  lengths = Tensor::allocate(DType::int64, {std::ssize(values)});
  auto* length = lengths.data<std::int64_t>();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    length[i] = 0;
    if (arrays[i] == nullptr) continue;
    Shape own = arrays[i]->shape;
    if (own.rank() == shape.rank()) length[i] = std::exchange(own[along], shape[along]);
    if (own == shape) continue;
    throw InvalidArgumentError(
        fmt::format("the shapes {} and {} differ along another axis than {}; name the one to pad, "
                    "as in pad={{{}: -1}}",
                    shape.text(), arrays[i]->shape.text(), axis, quote(key)));
  }
  shape[along] = fixed_ && fixed_->first == key ? fixed_->second
                                                : *std::max_element(length, length + arrays.size());
  if (*std::max_element(length, length + arrays.size()) > shape[along])
    throw InvalidArgumentError("it is longer than its bucket");

  const Tensor value = value_for(key, *dtype);
  Tensor batch = Tensor::allocate(*dtype, shape.with_leading(std::ssize(values)));
  if (batch.buffer.size() > 1 << 20) unlock_interpreter();
  const std::size_t item =
      checked_bytes(*dtype, Shape(std::span(shape.begin() + along + 1, shape.end())));
  const std::int64_t rows = Shape(std::span(shape.begin(), shape.begin() + along)).count();
  std::uint8_t* out = batch.buffer.data();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Buffer own = arrays[i] == nullptr        ? Buffer()
                       : arrays[i]->dtype == dtype ? arrays[i]->buffer
                                                   : cast_tensor(*arrays[i], *dtype).buffer;
    const std::size_t size = length[i] * item;
    for (std::int64_t row = 0; row < rows; ++row, out += shape[along] * item) {
      repeat_value(value.buffer, shape[along] * item - size,
                   std::copy_n(own.data() + row * size, size, out));
    }
  }
  return batch;
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("batch: cannot pad {}: {}",
                                        key.empty() ? "the elements" : quote(key), error.what()));
}

}  // namespace einkorn
