// Turns a video's frame into RGB. Every target gives the same bits.
#pragma once

#include "einkorn/codec/image/region.h"
#include "einkorn/codec/media/video_reader.h"

namespace einkorn::kernels {

// Writes the region without gaps. A pixel takes the chroma that covers it, so it does not depend on
// the region.
void yuv_to_rgb(const YuvFrame& frame, const Region& region, std::uint8_t* out);

}  // namespace einkorn::kernels
