// Drivers that show one image file as an array of y, x and channel, which can only be read.
#pragma once

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

struct ImageDriverDefinition {
  std::string driver;  // The name that find_image_format gives, in lower case.
  // The members that it adds to a spec, with their defaults. One with no default is null.
  Json members;
  // The pixels. `file` has a value. Its errors need not name that.
  Array (*open)(const KvStore& file, const Json& spec);
};

// Make one a constant of the driver's file.
struct ImageDriverRegistration {
  explicit ImageDriverRegistration(ImageDriverDefinition definition);
};

const std::vector<ImageDriverDefinition>& image_drivers();
// These give null if there is none.
const ImageDriverDefinition* find_image_driver(std::string_view driver);
const ImageDriverDefinition* find_image_driver_for(std::string_view start_of_file);

// Blocks.
Array open_image_file(const ImageDriverDefinition& definition, const KvStore& file,
                      const Json& spec);

}  // namespace einkorn::arrays
