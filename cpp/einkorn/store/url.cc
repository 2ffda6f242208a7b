#include "einkorn/store/url.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "einkorn/base/error.h"
#include "einkorn/store/descriptor.h"
#include "einkorn/store/file_store.h"
#include "einkorn/store/memory_store.h"

namespace einkorn {
namespace {

bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

std::string decode_percents(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

}  // namespace

Url parse_url(std::string_view text) {
  const std::size_t end = text.find("://");
  const std::string_view scheme = text.substr(0, end);
  const auto in_scheme = [](char c) { return is_letter_or_digit(c) || c == '+' || c == '_'; };
  if (end == std::string_view::npos || !std::all_of(scheme.begin(), scheme.end(), in_scheme)) {
    return {"file", std::string(text)};
  }
  if (scheme != "file" && scheme != "memory") {
    throw UnsupportedError(
        fmt::format("cannot open {}: there is no store for {}:// URLs; use a path, file:// or "
                    "memory://",
                    quote(text, 400), scheme));
  }
  return {std::string(scheme), decode_percents(text.substr(end + 3))};
}

std::string format_url(const Url& url) {
  std::string text = url.scheme + "://";
  for (const char c : url.path) {
    if (is_letter_or_digit(c) ||
        std::string_view("-_.!~*'():@&=+$,;/").find(c) != std::string_view::npos) {
      text += c;
    } else {
      text += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return text;
}

std::string absolute_path(const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> current(::getcwd(nullptr, 0), std::free);
  if (!current) throw_file_error("find the folder of", path);
  const std::string folder = current.get();
  return (folder == "/" ? folder : folder + "/") + path;
}

Location resolve_url(std::string_view text) {
  static const auto* files = new StorePtr(make_file_store());
  static const auto* memory = new StorePtr(make_memory_store());
  Url url = parse_url(text);
  if (url.scheme == "memory") return {*memory, std::move(url.path)};
  return {*files, absolute_path(url.path)};
}

}  // namespace einkorn
