// How a source is described, once, at the end of its file:
//
//   const Registered range = define_source("RangeDataSource", {integer("stop")}, "The...",
//   open_range);
//
// The build writes its Python class from that.
#pragma once

#include "einkorn/definition/definition.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {

struct SourceDefinition : Definition {
  // For one whose Python class has more methods, in a subclass of the one that the build writes.
  SourceDefinition extended_in_python() const {
    SourceDefinition copy = *this;
    copy.is_extended_in_python = true;
    return copy;
  }

  SourcePtr (*open)(Parameters& checked) = nullptr;  // It may block. Null if only Python can.
  bool is_extended_in_python = false;
};

inline SourceDefinition define_source(std::string name, std::vector<Parameter> parameters,
                                      std::string doc, SourcePtr (*open)(Parameters&)) {
  return {{std::move(name), std::move(parameters), std::move(doc)}, open};
}

// The `open` of a class that is constructed from the arguments.
template <typename Kind>
SourcePtr open_as(Parameters& given) {
  return std::make_shared<Kind>(given);
}

}  // namespace einkorn
