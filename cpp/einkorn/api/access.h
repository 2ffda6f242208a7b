// How the library reaches inside the public classes.
#pragma once

#include "einkorn/api/datasets.h"
#include "einkorn/arrays.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"

namespace einkorn {

struct ApiAccess {
  template <typename Kind>
  static Kind dataset(NodePtr node) {
    Kind made;
    made.node_ = std::move(node);
    return made;
  }
  static const NodePtr& node(const Dataset& dataset) { return dataset.node_; }

  static DataSource source(Element argument) {
    DataSource made;
    made.argument_ = std::move(argument);
    return made;
  }
  static const Element& argument(const DataSource& source) { return source.argument_; }
  static Element argument(const Array& array) {
    return ObjectArgument{.array = std::make_shared<arrays::Array>(*array.view_)}.as_element();
  }
  static Rebinding rebinding(const LoadOptions& options) {
    return {options.placeholders_, options.paths_};
  }

  template <typename Kind>
  static Kind future(const std::shared_ptr<FutureState>& state) {
    Kind made;
    made.state_ = state;
    return made;
  }
};

inline Element op_argument(const Transform& transform) {
  if (!transform.op()) throw InvalidArgumentError("a transform is null");
  return ObjectArgument{.op = transform.op()}.as_element();
}

inline Element dataset_argument(const Dataset& dataset) {
  return ObjectArgument{.dataset = ApiAccess::node(dataset)}.as_element();
}

// A dict of the arrays as arguments.
Dict arguments_by_name(const std::vector<std::pair<std::string, Array>>& arrays);

}  // namespace einkorn
