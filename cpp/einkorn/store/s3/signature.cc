#include "einkorn/store/s3/signature.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/crypto.h"

namespace einkorn::network {
namespace {

constexpr std::string_view body_digest_header = "x-amz-content-sha256";

std::string canonical_query(std::string_view query) {
  Fields fields;
  for (const std::string_view pair : split(query, '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    fields.emplace_back(pair.substr(0, equals), pair.substr(std::min(equals + 1, pair.size())));
  }
  std::ranges::sort(fields);
  std::string text;
  for (const auto& [name, value] : fields) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

// Deriving it is most of a signature's cost, and it changes once a day.
const std::string& signing_key(const std::string& secret, const std::string& scope) {
  thread_local std::string known_input;
  thread_local std::string key;
  if (std::string input = scope + secret; input != known_input) {
    std::string derived = "AWS4" + secret;
    for (const std::string_view part : split(scope, '/')) derived = hmac_sha256(derived, part);
    key = std::move(derived);
    known_input = std::move(input);
  }
  return key;
}

}  // namespace

void set_signed_body(Request& request, std::vector<Buffer> body) {
  set_field(request.headers, body_digest_header, hex(sha256(body)));
  request.body = std::move(body);
}

void sign_request(Request& request, const Credentials& credentials, std::string_view region,
                  std::string_view service, double time) {
  const UrlParts url = UrlParts::of(request.url);
  const std::string timestamp = format_timestamp(time, "%Y%m%dT%H%M%SZ");
  Fields& headers = request.headers;
  if (find_field(headers, "host").empty()) set_field(headers, "host", url.host);
  if (find_field(headers, body_digest_header).empty()) set_signed_body(request, request.body);
  set_field(headers, "x-amz-date", timestamp);
  set_field(headers, "x-amz-security-token", credentials.token);
  request.secrets.push_back(credentials.token);
  std::ranges::sort(headers);

  // A proxy may change other headers, and S3 asks only for these.
  std::string names;
  std::string lines;
  for (const auto& [name, value] : headers) {
    if (name != "host" && name != "content-type" && !name.starts_with("x-amz-")) continue;
    names += names.empty() ? name : ';' + name;
    lines += fmt::format("{}:{}\n", name, trim(value));
  }
  const std::string canonical = fmt::format(
      "{}\n{}\n{}\n{}\n{}\n{}", request.method, url.path.empty() ? "/" : url.path,
      canonical_query(url.query), lines, names, find_field(headers, body_digest_header));
  const std::string scope =
      fmt::format("{}/{}/{}/aws4_request", timestamp.substr(0, 8), region, service);
  const std::string signature = hex(hmac_sha256(
      signing_key(credentials.secret_key, scope),
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", timestamp, scope, hex(sha256(canonical)))));
  set_field(headers, "authorization",
            fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                        credentials.key_id, scope, names, signature));
}

}  // namespace einkorn::network
