// The value that an op puts where it pads or erases.
#pragma once

#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {

// A number, one for each channel, or a dict of those by key. It is 0 by default.
Parameter fill_parameter(std::string name);

class Fill {
 public:
  Fill() = default;
  // Throws if a dict has a key that is not among `keys`.
  Fill(Parameters& given, std::string name, const KeyList& keys);

  // The bytes of one pixel, or none for zeros. Throws if the value does not fit.
  std::string pixel(const std::string& key, DType dtype, std::int64_t channels) const;

 private:
  std::string name_;
  std::vector<std::pair<std::string, std::vector<double>>> by_key_;
};

}  // namespace einkorn::ops
