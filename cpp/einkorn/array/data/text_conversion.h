// Conversions to and from strings and JSON, whose elements have no fixed size.
#pragma once

#include <functional>

#include "einkorn/array/data/nd_array.h"

namespace einkorn::arrays {

// Both arrays are in C order, and their dtypes can_convert. Throws an InvalidArgumentError for an
// element that the other type cannot hold.
void convert_texts(const NdArray& from, const NdArray& to);

// Gives an array of strings or JSON, in C order, the text that `text_at` makes for each element.
void fill_with_texts(const NdArray& array, const std::function<std::string(std::size_t)>& text_at);

}  // namespace einkorn::arrays
