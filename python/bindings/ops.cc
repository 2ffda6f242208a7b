// The factories of the native ops. einkorn.ops brings the arguments into these forms.
#include "einkorn/ops/ops.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/handles.h"
#include "bindings/module.h"

namespace einkorn::python {
namespace {

using ops::KeyList;
using OpSize = std::pair<std::int64_t, std::int64_t>;
using OpShape = std::vector<std::int64_t>;
// The name; None, "bytes", "str" or a dtype; and the shape.
using FeatureArguments = std::tuple<std::string, nb::object, std::optional<OpShape>>;

ops::Size to_op_size(OpSize size) { return {size.first, size.second}; }

ops::FeatureSpec to_feature_spec(const FeatureArguments& arguments) {
  using Type = ops::FeatureSpec::Type;
  const auto& [name, type, shape] = arguments;
  ops::FeatureSpec spec{name};
  if (shape) spec.shape = Shape(*shape);
  if (type.is_none()) return spec;
  const std::string word = nb::isinstance<nb::str>(type) ? nb::cast<std::string>(type) : "";
  spec.type = word == "bytes" ? Type::bytes : word == "str" ? Type::text : Type::numbers;
  if (spec.type == Type::numbers) spec.dtype = to_dtype(type);
  return spec;
}

void bind_decoding_ops(nb::module_& module) {
  module.def("parse_example_op", [] { return OpHandle{ops::parse_example()}; });
  module.def("parse_features_op", [](const std::vector<FeatureArguments>& features) {
    std::vector<ops::FeatureSpec> specs;
    specs.reserve(features.size());
    for (const FeatureArguments& feature : features) specs.push_back(to_feature_spec(feature));
    return OpHandle{ops::parse_example(std::move(specs))};
  });
  module.def("decode_raw_op", [](nb::handle dtype, const OpShape& shape, const KeyList& keys) {
    return OpHandle{ops::decode_raw(to_dtype(dtype), Shape(shape), keys)};
  });
  module.def(
      "decode_image_op",
      [](std::optional<int> channels, const KeyList& keys, std::optional<bool> strict, bool orient,
         nb::handle dtype) {
        const auto depth = dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype));
        return OpHandle{ops::decode_image(channels, keys, strict, orient, depth)};
      },
      nb::arg("channels").none(), nb::arg("keys"), nb::arg("strict").none(), nb::arg("orient"),
      nb::arg("dtype").none());
  module.def(
      "decode_mask_op",
      [](const KeyList& keys, std::optional<bool> strict, bool orient) {
        return OpHandle{ops::decode_mask(keys, strict, orient)};
      },
      nb::arg("keys"), nb::arg("strict").none(), nb::arg("orient"));
}

void bind_geometry_ops(nb::module_& module) {
  module.def("resize_op", [](OpSize size, const KeyList& keys, const KeyList& nearest,
                             const KeyList& blended, bool check_shapes) {
    return OpHandle{ops::resize(to_op_size(size), keys, nearest, blended, check_shapes)};
  });
  module.def(
      "resize_shorter_side_op", [](std::int64_t side, const KeyList& keys, const KeyList& nearest,
                                   const KeyList& blended, bool check_shapes) {
        return OpHandle{ops::resize_shorter_side(side, keys, nearest, blended, check_shapes)};
      });
  module.def("center_crop_op", [](OpSize size, const KeyList& keys, bool check_shapes) {
    return OpHandle{ops::center_crop(to_op_size(size), keys, check_shapes)};
  });
  module.def("random_crop_op", [](OpSize size, const std::array<std::int64_t, 4>& sides,
                                  const KeyList& keys, bool check_shapes) {
    const auto [left, top, right, bottom] = sides;
    return OpHandle{
        ops::random_crop(to_op_size(size), {left, top, right, bottom}, keys, check_shapes)};
  });
  module.def("random_resized_crop_op",
             [](OpSize size, ops::Range scale, ops::Range ratio, const KeyList& keys,
                const KeyList& nearest, const KeyList& blended, bool check_shapes) {
               return OpHandle{ops::random_resized_crop(to_op_size(size), scale, ratio, keys,
                                                        nearest, blended, check_shapes)};
             });
  module.def("random_flip_op", [](double probability, const KeyList& keys, bool check_shapes) {
    return OpHandle{ops::random_flip(probability, keys, check_shapes)};
  });
  module.def("random_flip_axes_op", [](const std::vector<int>& axes, double probability,
                                       const KeyList& keys, bool check_shapes) {
    return OpHandle{ops::random_flip_axes(axes, probability, keys, check_shapes)};
  });
}

void bind_value_ops(nb::module_& module) {
  module.def("normalize_op", [](const std::vector<double>& mean, const std::vector<double>& std,
                                nb::handle dtype, bool channels_first, const KeyList& keys) {
    const auto layout = channels_first ? ops::Layout::chw : ops::Layout::hwc;
    return OpHandle{ops::normalize(mean, std, to_dtype(dtype), layout, keys)};
  });
  module.def("cast_op", [](nb::handle dtype, const KeyList& keys) {
    return OpHandle{ops::cast(to_dtype(dtype), keys)};
  });
  module.def("one_hot_op", [](std::int64_t depth, nb::handle dtype, const KeyList& keys) {
    return OpHandle{ops::one_hot(depth, to_dtype(dtype), keys)};
  });
  module.def("pad_op", [](std::int64_t length, nb::handle value, int axis, bool truncate,
                          const KeyList& keys) {
    return OpHandle{ops::pad(length, to_native(value), axis, truncate, keys)};
  });
}

void bind_structure_ops(nb::module_& module) {
  module.def("wrap_op", [](const std::string& name) { return OpHandle{ops::wrap(name)}; });
  module.def("select_op", [](const KeyList& keys) { return OpHandle{ops::select(keys)}; });
  module.def("rename_op", [](const std::vector<std::pair<std::string, std::string>>& old_to_new) {
    return OpHandle{ops::rename(old_to_new)};
  });
  module.def("compose_op", [](const std::vector<OpHandle>& handles) {
    std::vector<OpPtr> members;
    members.reserve(handles.size());
    for (const OpHandle& handle : handles) members.push_back(handle.op);
    return OpHandle{ops::compose(members)};
  });
}

const Bindings ops_bindings(Layer::ops, [](nb::module_& module) {
  bind_decoding_ops(module);
  bind_geometry_ops(module);
  bind_value_ops(module);
  bind_structure_ops(module);
});

}  // namespace
}  // namespace einkorn::python
