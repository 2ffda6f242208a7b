#include "einkorn/store/s3/s3_upload.h"

#include <fmt/core.h>

#include <pugixml.hpp>
#include <sstream>

#include "einkorn/store/s3/s3_service.h"
#include "einkorn/store/s3/signature.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

constexpr std::size_t most_parts = 10'000;
constexpr std::size_t most_travelling_parts = 8;
constexpr std::uint64_t most_travelling_bytes = 256 << 20;

class MultipartUpload final : public PartedWrite {
 public:
  using Complete = std::function<std::optional<Generation>(Request)>;

  MultipartUpload(ServicePtr service, Request upload, Complete complete)
      : service_(std::move(service)), upload_(std::move(upload)), complete_(std::move(complete)) {}

  void send(std::vector<Buffer> part) override {
    if (etags_.size() == most_parts) {
      throw LimitExceededError(fmt::format("{} is too large for S3", upload_.subject));
    }
    const std::size_t travelling = std::clamp<std::size_t>(
        most_travelling_bytes / (total_size(part) + 1), 1, most_travelling_parts);
    Request request = request_with("PUT");
    request.url += fmt::format("&partNumber={}", etags_.size() + 1);
    set_signed_body(request, std::move(part));
    if (etags_.size() >= travelling) await(etags_[etags_.size() - travelling]);
    etags_.push_back(service_->start<Generation>(
        std::move(request), [service = service_.get()](Request&, const Response& response) {
          return response.succeeded() ? std::any(s3_etag(*service, response)) : std::any();
        }));
  }

  std::optional<Generation> finish(std::vector<Buffer> last_part) override {
    send(std::move(last_part));
    pugi::xml_document document;
    pugi::xml_node list = document.append_child("CompleteMultipartUpload");
    for (std::size_t i = 0; i < etags_.size(); ++i) {
      pugi::xml_node part = list.append_child("Part");
      part.append_child("PartNumber").text() = static_cast<int>(i + 1);
      part.append_child("ETag").text() = await(etags_[i]).c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    Request request = request_with("POST");
    request.is_kept_alive = true;
    set_field(request.headers, "content-type", "application/xml");
    set_signed_body(request, {Buffer::copy_of(text.str())});
    return complete_(std::move(request));
  }

  Request abandon() override {
    for (const Future<Generation>& etag : etags_) etag.state()->cancel();
    return request_with("DELETE");
  }

 private:
  Request request_with(const char* method) const {
    Request request = upload_;
    request.method = method;
    return request;
  }

  ServicePtr service_;
  Request upload_;
  Complete complete_;
  std::vector<Future<Generation>> etags_;
};

}  // namespace

std::unique_ptr<PartedWrite> begin_s3_upload(
    ServicePtr service, Request object,
    std::function<std::optional<Generation>(Request)> complete) {
  Request upload{.url = object.url, .subject = object.subject};
  object.method = "POST";
  object.url += "?uploads=";
  const auto read_id = [](Request&, const Response& response) -> std::any {
    if (!response.succeeded()) return {};
    pugi::xml_document document;
    parse_s3_document(response, "InitiateMultipartUploadResult", document);
    return std::string(document.document_element().child_value("UploadId"));
  };
  upload.url +=
      "?uploadId=" + percent_encode(await(service->start<std::string>(std::move(object), read_id)));
  return std::make_unique<MultipartUpload>(std::move(service), std::move(upload),
                                           std::move(complete));
}

Generation s3_etag(const Service& service, const Response& response) {
  const std::string_view etag = response.header("etag");
  if (!etag.empty()) return normal_etag(etag);
  const bool is_error = response.is_html() || !s3_error_code(response).empty();
  throw PassingError("the response has no ETag" +
                     (is_error ? ": " + service.refusal(response).message : ""));
}

Generation normal_etag(std::string_view etag) {
  // A proxy that may compress a response marks its ETag as weak.
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return etag.starts_with('"') ? Generation(etag) : fmt::format("\"{}\"", etag);
}

}  // namespace einkorn::network
