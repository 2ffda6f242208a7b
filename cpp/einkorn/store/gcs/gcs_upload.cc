#include "einkorn/store/gcs/gcs_upload.h"

#include <fmt/core.h>

#include "einkorn/base/text.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

std::uint32_t extend_checksum(std::uint32_t crc, std::span<const Buffer> parts) {
  for (const Buffer& part : parts) crc = crc32c(part.view(), crc);
  return crc;
}

Json object_resource(const std::string& key, const std::string& write_id) {
  return {{"name", key},
          {"contentType", "application/octet-stream"},
          {"metadata", {{gcs_write_id, write_id}}}};
}

// The response that ends an upload, if this is one.
std::any final_response(const Response& response) {
  if (response.succeeded()) parse_gcs_generation(response);
  return response.succeeded() || response.status == 412 ? std::any(response) : std::any();
}

// The session takes its bytes in order, so one part travels while the next is gathered.
class ResumableUpload final : public PartedWrite {
 public:
  using Conclude = std::function<std::optional<Generation>(const Response&)>;

  ResumableUpload(ServicePtr service, Request session, Conclude conclude)
      : service_(std::move(service)),
        session_(std::move(session)),
        conclude_(std::move(conclude)) {}

  void send(std::vector<Buffer> part) override { start_part(std::move(part), false); }

  std::optional<Generation> finish(std::vector<Buffer> last_part) override {
    start_part(std::move(last_part), true);
    return conclude_(await(*travelling_));
  }

  Request abandon() override {
    if (travelling_) travelling_->state()->cancel();
    Request request = session_;
    request.method = "DELETE";
    return request;
  }

 private:
  void start_part(std::vector<Buffer> part, bool is_last) {
    crc_ = extend_checksum(crc_, part);
    if (travelling_ && await(*travelling_).status == 412) return;
    const std::uint64_t begin = size_;
    const std::uint64_t end = size_ += total_size(part);
    const auto send_from = [=](Request& request, std::uint64_t offset) {
      request.body = slice_parts(part, offset - begin, end - begin);
      set_field(
          request.headers, "content-range",
          fmt::format("bytes {}/{}", offset < end ? fmt::format("{}-{}", offset, end - 1) : "*",
                      is_last ? std::to_string(end) : "*"));
    };
    Request request = session_;
    send_from(request, begin);
    if (is_last) set_field(request.headers, "x-goog-hash", "crc32c=" + gcs_checksum_text(crc_));
    // The server ignores bytes that it has already, so a part can simply be sent again.
    travelling_ = service_->start<Response>(
        std::move(request),
        [=, kept_before = begin](Request& sent, const Response& response) mutable -> std::any {
          if (response.status != 308) return final_response(response);
          const std::string_view range = response.header("range");
          const auto last = parse_count(range.substr(range.find('-') + 1));
          const std::uint64_t kept = last ? *last + 1 : 0;
          if (kept == end && !is_last) return response;
          if (kept < begin || kept > end) throw IoError("the server has lost part of the upload");
          send_from(sent, kept);
          if (std::exchange(kept_before, kept) == kept) throw PassingError("it kept no bytes");
          return SendAgain();
        });
  }

  ServicePtr service_;
  Request session_;
  Conclude conclude_;
  std::optional<Future<Response>> travelling_;
  std::uint64_t size_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace

std::string gcs_checksum_text(std::uint32_t crc) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(crc >> shift);
  return to_base64(bytes);
}

Json parse_gcs_json(const Response& response) {
  Json json = parse_strict_json(response.body.view());
  if (!json.is_object() || json.contains("error")) {
    throw PassingError(fmt::format("the response is not what was asked for: {}",
                                   response.body.view().substr(0, 300)));
  }
  return json;
}

Generation parse_gcs_generation(const Response& response) {
  Generation generation = text_member(parse_gcs_json(response), "generation");
  if (generation.empty()) throw PassingError("the response names no generation");
  return generation;
}

Response upload_gcs_object(const Service& service, Request request, const std::string& key,
                           const std::string& write_id, std::span<const Buffer> parts) {
  Json resource = object_resource(key, write_id);
  resource["crc32c"] = gcs_checksum_text(extend_checksum(0, parts));
  const std::string boundary = unique_id();
  set_field(request.headers, "content-type", "multipart/related; boundary=" + boundary);
  request.body = {Buffer::copy_of(
      fmt::format("--{0}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{1}\r\n"
                  "--{0}\r\nContent-Type: application/octet-stream\r\n\r\n",
                  boundary, dump_strict_json(resource)))};
  request.body.insert(request.body.end(), parts.begin(), parts.end());
  request.body.push_back(Buffer::copy_of(fmt::format("\r\n--{}--\r\n", boundary)));
  return await(service.start<Response>(std::move(request), [](Request&, const Response& response) {
    return final_response(response);
  }));
}

std::unique_ptr<PartedWrite> begin_gcs_upload(
    ServicePtr service, Request request, const std::string& key, const std::string& write_id,
    std::function<std::optional<Generation>(const Response&)> conclude) {
  Request session{.method = "PUT", .subject = request.subject};
  set_field(request.headers, "content-type", "application/json; charset=UTF-8");
  request.body = {Buffer::copy_of(dump_strict_json(object_resource(key, write_id)))};
  const Response opened =
      await(service->start<Response>(std::move(request), [](Request&, const Response& response) {
        if (response.succeeded() && !response.header("location").starts_with("http")) {
          throw PassingError("the response names no upload session");
        }
        return response.succeeded() || response.status == 412 ? std::any(response) : std::any();
      }));
  if (!opened.succeeded()) return nullptr;
  session.url = opened.header("location");
  session.secrets = {UrlParts::of(session.url).query};
  return std::make_unique<ResumableUpload>(std::move(service), std::move(session),
                                           std::move(conclude));
}

}  // namespace einkorn::network
