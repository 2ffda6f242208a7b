// Batches of arrays that differ in length. Each is padded along one axis, and a dict's array gets
// its true lengths beside it, under KEY_length. Any thread may use one.
#pragma once

#include <map>

#include "einkorn/base/element.h"
#include "einkorn/definition/parameter.h"
#include "einkorn/definition/parameters.h"

namespace einkorn {

// "pad" and "pad_value".
std::vector<Parameter> padding_parameters(std::vector<Parameter> first, bool pads_by_default);

class BatchPadding {
 public:
  // Null if nothing is to be padded.
  static std::shared_ptr<const BatchPadding> of(Parameters& given);
  explicit BatchPadding(Parameters& given);

  // That key is padded along that axis to just that length. "" stands for the element itself.
  void fix_length(const std::string& key, int axis, std::int64_t length);
  Element stack(std::span<Element* const> values) const { return stack_under("", values); }

 private:
  Element stack_under(const std::string& key, std::span<Element* const> values) const;
  Element stack_dicts(std::span<Element* const> values) const;
  // Nothing for values that are not padded.
  std::optional<int> axis_for(const std::string& key, std::span<Element* const> values) const;
  Tensor pad(const std::string& key, std::span<Element* const> values, int axis,
             Tensor& lengths) const;
  Tensor value_for(const std::string& key, DType dtype) const;

  bool pads_all_;
  std::map<std::string, int> axes_;
  Element values_;
  std::optional<std::pair<std::string, std::int64_t>> fixed_;
};

// Where `axis`, which may count from the end, lies in the shape. Throws if there is none.
std::size_t axis_in(const Shape& shape, int axis);

}  // namespace einkorn
