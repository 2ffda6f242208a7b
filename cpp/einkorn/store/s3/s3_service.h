// Where a bucket is on S3, how its requests are signed, and what its errors mean.
#pragma once

#include <atomic>

#include "einkorn/store/network/service.h"
#include "einkorn/store/s3/s3_options.h"

namespace pugi {
class xml_document;
}

namespace einkorn::network {

// The URL that a key is put after, with a "/" between. No option may be left to the variables.
std::string s3_bucket_url(const S3Options& options, const std::string& region);

// The <Code> of an error's body, or empty.
std::string s3_error_code(const Response& response);
// Throws a PassingError unless the body is a whole document with this root.
void parse_s3_document(const Response& response, std::string_view root,
                       pugi::xml_document& document);

class S3Service final : public Service {
 public:
  // Completes the options from the variables and the profile.
  static std::shared_ptr<const S3Service> make(S3Options options);
  S3Service(const S3Options& options, const EnvironmentPtr& environment);

  const S3Options& settings() const { return settings_; }
  bool is_amazon() const;

  std::string origin() const override { return s3_bucket_url(settings_, region()); }
  void authorize(Request& request, const Credentials& credentials) const override;
  // Learns the bucket's region, and by how much this machine's clock is wrong.
  bool adapt(const Request& sent, const Response& response) const override;
  Refusal refusal(const Response& response) const override;

 private:
  std::string region() const;

  S3Options settings_;
  mutable std::string region_;
  mutable std::atomic<double> clock_error_{0};
};

}  // namespace einkorn::network
