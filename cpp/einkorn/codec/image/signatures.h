// Tells image formats apart, also those that are not decoded, so that their files are not called
// corrupt.
#pragma once

#include <optional>
#include <string_view>

namespace einkorn {

// The format's name, if the file bears its signature.
std::optional<std::string_view> find_image_format(std::string_view file);

}  // namespace einkorn
