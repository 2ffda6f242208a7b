// The chunks of a PNG file, apart from what they mean.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "einkorn/base/buffer.h"

namespace einkorn {

// Whether its chunks go on to the closing one.
bool is_whole_png(std::string_view file);

// The same file with its scanlines uncompressed. Its checksums are no longer valid, and have been
// checked. Nothing if one is wrong, or if the scanlines have another size.
//
// spng has zlib inflate a row at a time, which takes several times as long as this.
std::optional<Buffer> inflate_png(std::string_view file, std::size_t scanline_bytes);

}  // namespace einkorn
