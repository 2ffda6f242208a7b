#pragma once

#include "einkorn/sources/mapped_files.h"

namespace einkorn {

// The rows of a tensor, or of a tree of tensors whose first axes are equally long. Elements are
// views of the tensors. Pass Needs::blocking for mapped files, whose pages may have to come from a
// disk.
SourcePtr make_array_source(Element arrays, Needs needs = Needs::compute, MappedFiles files = {},
                            std::string fingerprint = {});

}  // namespace einkorn
