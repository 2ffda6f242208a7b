#include "einkorn/ops/arguments.h"

#include "einkorn/base/error.h"
#include "einkorn/definition/object_argument.h"

namespace einkorn::ops {
namespace {

template <typename Items, typename ToField>
Dict dict_from(const Items& items, ToField to_field) {
  KeyList names;
  std::vector<Element> values;
  for (const auto& item : items) {
    auto [name, value] = to_field(item);
    names.push_back(std::move(name));
    values.push_back(make_value(value));
  }
  return {make_keys(std::move(names)), std::move(values)};
}

}  // namespace

Element argument(const KeyList& keys) { return keys.empty() ? Element() : make_value(keys); }

Element argument(const std::vector<FeatureSpec>& features) {
  return dict_from(features, [](const FeatureSpec& spec) {
    using enum FeatureSpec::Type;
    const Element type = spec.type == as_stored ? Element()
                         : spec.type == numbers ? make_value(spec.dtype)
                                                : make_string(spec.type == bytes ? "bytes" : "str");
    return std::pair(spec.name, spec.shape ? Element(List{{type, argument(*spec.shape)}}) : type);
  });
}

Element argument(const std::vector<std::pair<std::string, std::string>>& mapping) {
  return dict_from(mapping, [](const auto& pair) { return pair; });
}

Element argument(const OpPtr& member) {
  if (!member) throw InvalidArgumentError("a transform is null");
  return ObjectArgument{.op = member}.as_element();
}

Element argument(const std::vector<OpPtr>& members) {
  List list;
  for (const OpPtr& op : members) list.values.push_back(argument(op));
  return list;
}

Element argument(const std::vector<std::pair<std::string, OpPtr>>& members) {
  return dict_from(members,
                   [](const auto& pair) { return std::pair(pair.first, argument(pair.second)); });
}

Element argument(const Shape& shape) {
  return make_value(std::vector<std::int64_t>(shape.begin(), shape.end()));
}

Element argument(const Size& size) { return make_value(std::vector{size.height, size.width}); }

Element argument(const Padding& padding) {
  return make_value(std::vector{padding.left, padding.top, padding.right, padding.bottom});
}

Element argument(const Range& range) { return make_value(std::vector{range.first, range.second}); }

Element argument(const Layout& layout) {
  return make_string(layout == Layout::chw ? "CHW" : "HWC");
}

}  // namespace einkorn::ops
