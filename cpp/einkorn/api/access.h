// How the library reaches inside the public classes.
#pragma once

#include "einkorn/arrays.h"
#include "einkorn/pipeline.h"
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

  static DataSource source(Element part) {
    DataSource made;
    made.part_ = std::move(part);
    return made;
  }
  static const Element& part(const DataSource& source) { return source.part_; }
  static Element part(const Array& array) { return array_part(*array.view_); }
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

// A dict of the arrays' parts.
Dict parts_by_name(const std::vector<std::pair<std::string, Array>>& arrays);

}  // namespace einkorn
