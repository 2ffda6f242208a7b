// Plain operations on text. None depends on the locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einkorn {

// Only the letters of ASCII change.
std::string lower_case(std::string_view text);
// Without the spaces, tabs and line breaks at its ends.
std::string_view trim(std::string_view text);

bool is_utf8(std::string_view text);

// "a, b or c", with "or" as the last word.
std::string list_in_words(const std::vector<std::string>& items, std::string_view last_word);

std::string to_base64(std::string_view bytes);
// Nothing if the text is not base64. The padding may be left out.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace einkorn
