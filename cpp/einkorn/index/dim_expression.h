// The operations of dimension expressions, such as d["x", "y"].translate_by[5].diagonal.
//
// An operation takes one value for each selected dimension, or a lone value for them all. Every
// mistake is an OutOfRangeError.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "einkorn/index/indexing.h"

namespace einkorn::arrays {

// A dimension's number (negative from the end), its label, or a range of numbers.
using DimSpec = std::variant<Index, std::string, Slice>;
using DimSpecs = std::vector<DimSpec>;

Dims select_dims(const IndexDomain& domain, const DimSpecs& specs);

// The first operation of an expression, the only one that can add axes.
Selected select_and_index(const IndexTransform& transform, const DimSpecs& specs, IndexSpec spec);
Selected index_selected(const Selected& selected, IndexSpec spec);

// An absent value leaves its dimension as it is.
using DimValues = std::variant<std::optional<Index>, std::vector<std::optional<Index>>>;
enum class Translation : std::uint8_t { to, by, backward_by };

Selected translate(const Selected& selected, const DimValues& values, Translation kind);
Selected stride(const Selected& selected, const DimValues& strides);
Selected label(Selected selected, const std::vector<std::string>& labels);
// The diagonal becomes the first dimension.
Selected diagonal(const Selected& selected);
// Moves the dimensions to `targets`. A lone number stands for consecutive places.
Selected move_dims(const Selected& selected, const DimSpecs& targets);
Selected mark_bounds_implicit(Selected selected, std::optional<bool> lower,
                              std::optional<bool> upper);

// New dimension i is old dimension order[i].
IndexTransform permute(const IndexTransform& transform, const Dims& order);

}  // namespace einkorn::arrays
