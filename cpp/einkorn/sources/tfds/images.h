#pragma once

#include "einkorn/codec/image/reader.h"
#include "einkorn/sources/tfds/description.h"

namespace einkorn::tfds {

// Decodes a file to the feature's dtype and channels. Its height and width must be the feature's.
Tensor decode_image(const Feature& feature, std::string_view file, Strictness strictness);

}  // namespace einkorn::tfds
