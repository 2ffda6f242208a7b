// The bytes of a file, as the ops that decode take them.
#pragma once

#include "einkorn/base/element.h"
#include "einkorn/codec/media/media_file.h"

namespace einkorn::ops {

// Bytes, a 1-D array of uint8, or Hugging Face's {"bytes": ..., "path": ...}. A string is refused.
const Buffer& file_in(Element& given);
// The same, or a LentFile.
MediaFile media_in(Element& given);

}  // namespace einkorn::ops
