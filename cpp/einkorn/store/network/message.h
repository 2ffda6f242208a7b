// HTTP requests and responses as plain values, and the text of URLs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einkorn/base/buffer.h"

namespace einkorn::network {

// Names are in lower case.
using Fields = std::vector<std::pair<std::string, std::string>>;

// Empty if there is none.
std::string_view find_field(const Fields& fields, std::string_view name);
// An empty value removes it.
void set_field(Fields& fields, std::string_view name, std::string value);
// "Name: value", or nothing if the line is not of that form.
std::optional<std::pair<std::string, std::string>> parse_field(std::string_view line);

struct Request {
  std::string method = "GET";
  // Whole, or else beginning with "/" and on the service's own origin.
  std::string url{};
  // What messages call it, since the URL may hold a secret.
  std::string subject{};
  Fields headers{};
  std::vector<Buffer> body{};
  // What must be blotted out if the server's message repeats it.
  std::vector<std::string> secrets{};
  // A longer body of a successful response is not received.
  std::uint64_t most_bytes = 64 << 20;
  // What the response counts for in the bound on bytes in flight.
  std::uint64_t expected_bytes = 0;
  // Whether a body with a Content-Encoding is decoded.
  bool decodes = false;
  bool avoids_proxy = false;
  // The server sends a byte now and then while it works, so only a full silence is a stall.
  bool is_kept_alive = false;
  // Where `url` last led. It is tried first, and `url` only if that fails.
  std::string shortcut{};
};

// Why there is no whole response.
enum class Fault : std::uint8_t { none, broken, stalled, lasting };

struct Response {
  std::string_view header(std::string_view name) const { return find_field(headers, name); }
  bool succeeded() const { return status >= 200 && status < 300; }
  bool is_html() const;

  int status = 0;
  Fields headers{};
  Buffer body{};
  bool too_large = false;  // The body was past `most_bytes`, and is empty.
  Fault fault = Fault::none;
  std::string fault_text{};
  int times_sent = 0;
  // From the first byte of the bodies to the last, in either direction.
  double moving_seconds = 0;
  std::string redirected_to{};
  // The server may have acted on an earlier sending of the request, whose reply was lost.
  bool may_have_landed = false;
};

std::uint64_t total_size(std::span<const Buffer> parts);
// The bytes [begin, end) of the parts as they would be joined.
std::vector<Buffer> slice_parts(std::span<const Buffer> parts, std::uint64_t begin,
                                std::uint64_t end);

// Escapes all but letters, digits, "-._~" and the characters in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = {});
std::string percent_decode(std::string_view text);
// "a=1&b=2", escaped.
std::string encode_query(const Fields& fields);

// The pieces of "scheme://user@host:port/path?query", as they are written.
struct UrlParts {
  static UrlParts of(std::string_view url);
  std::string origin() const { return scheme + "://" + host; }

  std::string scheme;
  std::string user;
  std::string host;  // With its port.
  std::string path;
  std::string query;
};

// Where a Location header leads from `url`. Empty if it is no HTTP URL.
std::string follow_location(const std::string& url, std::string_view location);
// An http or https URL with no "/" at its end. `name` is that of the setting, for the message.
std::string checked_endpoint(std::string url, std::string_view name, std::string_view scheme);

std::vector<std::string_view> split(std::string_view text, char separator);
std::optional<std::uint64_t> parse_count(std::string_view digits);

}  // namespace einkorn::network
