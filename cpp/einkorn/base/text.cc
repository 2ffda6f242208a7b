#include "einkorn/base/text.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstdint>

#include "einkorn/base/error.h"

namespace einkorn {

constexpr std::size_t max_base64_bytes = 1 << 30;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

bool is_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    if (lead < 0x80) continue;
    const int length = std::countl_one(lead);
    if (length < 2 || length > 4) return false;
    std::uint32_t point = lead & (0x7f >> length);
    for (int i = 1; i < length; ++i) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      point = point << 6 | (text[at++] & 0x3f);
    }
    constexpr std::uint32_t lowest[] = {0x80, 0x800, 0x10000};
    if (point < lowest[length - 2] || point > 0x10ffff || point >> 11 == 0xd800 >> 11) return false;
  }
  return true;
}

std::string list_in_words(const std::vector<std::string>& items, std::string_view last_word) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0 && i + 1 < items.size()) text += ", ";
    if (i > 0 && i + 1 == items.size()) text.append(" ").append(last_word).append(" ");
    text += items[i];
  }
  return text;
}

std::string to_base64(std::string_view bytes) {
  if (bytes.size() > max_base64_bytes) throw LimitExceededError("a value in base64 exceeds 1 GiB");
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<std::uint8_t*>(text.data()),
                  reinterpret_cast<const std::uint8_t*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string digits(text.substr(0, text.find('=')));
  const std::size_t size = digits.size() * 3 / 4;
  if (size > max_base64_bytes) throw LimitExceededError("a value in base64 exceeds 1 GiB");
  // OpenSSL takes whole groups of four digits.
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  const int decoded = EVP_DecodeBlock(reinterpret_cast<std::uint8_t*>(bytes.data()),
                                      reinterpret_cast<const std::uint8_t*>(digits.data()),
                                      static_cast<int>(digits.size()));
  return decoded == std::ssize(bytes) ? std::optional(bytes.substr(0, size)) : std::nullopt;
}

}  // namespace einkorn
