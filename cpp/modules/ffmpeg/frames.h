// What FFmpeg's frames and streams say, in einkorn's terms.
#pragma once

#include "einkorn/codec/media/video_reader.h"
#include "modules/ffmpeg/demuxer.h"

namespace einkorn {

// A view. Throws unless the frame is planar YUV or grey.
YuvFrame as_yuv(const AVFrame& frame);
// By its display matrix, if that is of quarter turns and mirrors.
Orientation orientation_of(const AVStream& stream);

}  // namespace einkorn
