// Finds the orientation in an image's metadata.
#pragma once

#include <string>

#include "einkorn/codec/image/orientation.h"

namespace einkorn {

struct ImageMetadata {
  std::string exif;  // A TIFF structure, perhaps after "Exif\0\0".
  std::string xmp;
};

// That of the EXIF block, or if it has none that of the XMP packet. Metadata that cannot be
// understood leaves the pixels as they are stored, as it does in viewers.
Orientation find_orientation(const ImageMetadata& metadata);

}  // namespace einkorn
