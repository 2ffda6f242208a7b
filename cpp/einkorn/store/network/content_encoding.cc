#include "einkorn/store/network/content_encoding.h"

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/codec/codec.h"

namespace einkorn::network {
namespace {

// "aws-chunked" told S3 how an upload was framed, and the stored bytes have no frames.
bool leaves_bytes_alone(const std::string& name) {
  constexpr std::string_view names[] = {"",       "identity", "aws-chunked", "none",  "null",
                                        "binary", "7bit",     "8bit",        "ascii", "us-ascii"};
  constexpr std::string_view charsets[] = {"utf", "iso-", "latin", "windows-", "cp125", "charset"};
  return std::ranges::count(names, name) > 0 ||
         std::ranges::any_of(charsets, [&](auto start) { return name.starts_with(start); });
}

// In the order in which they were applied.
std::vector<std::string> compressions_of(const Response& response) {
  std::vector<std::string> names;
  for (const std::string_view word : split(response.header("content-encoding"), ',')) {
    if (std::string name = lower_case(trim(word)); !leaves_bytes_alone(name)) names.push_back(name);
  }
  return names;
}

CodecPtr codec_of_encoding(const std::string& name) {
  if (name == "gzip" || name == "x-gzip" || name == "deflate") return make_gzip(-1);
  if (name == "br") return make_brotli();
  if (name == "zstd") return make_zstd();
  throw UnsupportedError("its Content-Encoding " + quote(name) + " is not supported");
}

}  // namespace

bool is_compressed(const Response& response) { return !compressions_of(response).empty(); }

void decompress_body(Response& response, std::uint64_t most_bytes) {
  const std::vector<std::string> names = compressions_of(response);
  for (auto name = names.rbegin(); name != names.rend() && !response.body.empty(); ++name) {
    const auto plain = codec_of_encoding(*name)->decode_within(response.body.view(), most_bytes);
    response.too_large = !plain;
    response.body = plain.value_or(Buffer());
  }
}

}  // namespace einkorn::network
