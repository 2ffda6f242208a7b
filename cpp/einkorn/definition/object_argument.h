// An argument that is not plain data: a transform, a source, a dataset or an array. It travels
// among the other arguments as an opaque element. It is immutable, and any thread may use it.
#pragma once

#include <memory>

#include "einkorn/base/element.h"

namespace einkorn {

class Op;
class Source;
struct DatasetNode;
struct Definition;
namespace arrays {
struct Array;
}

// It has one of the pointers, or none if it comes from a file that was only checked.
struct ObjectArgument {
  // Null if the value is no such argument.
  static const ObjectArgument* in(const Element& value);
  Element as_element() const;

  std::shared_ptr<const Op> op = nullptr;
  std::shared_ptr<const Source> source = nullptr;
  std::shared_ptr<const DatasetNode> dataset = nullptr;
  std::shared_ptr<const arrays::Array> array = nullptr;
  // What a file says of it. None if the op, the dataset or the array says that itself.
  Element description = {};
  const Definition* definition = nullptr;  // That of the description, if it has one.
  Element for_workers = {};                // What Python needs to make it again in another process.
};

}  // namespace einkorn
