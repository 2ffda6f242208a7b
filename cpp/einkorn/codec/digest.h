// A digest by which contents are told apart. It is no defence against forgery.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace einkorn {

// XXH3's 128 bits, as 32 hexadecimal digits. Digests are stored, so this must never change.
std::string content_digest(std::string_view bytes);
// XXH3's 64 bits.
std::uint64_t short_digest(std::string_view bytes);

}  // namespace einkorn
