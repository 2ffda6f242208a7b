#include "einkorn/store/s3/s3_conditions.h"

#include <map>

#include "einkorn/base/threads.h"
#include "einkorn/store/s3/s3_upload.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

constexpr const char* no_objects_etag = R"("00000000000000000000000000000000")";

struct LearntConditions {
  std::mutex mutex;
  std::map<std::string, Future<S3Conditions>> by_bucket;
};
PerProcess<LearntConditions> learnt_conditions;

S3Conditions try_conditions(const S3Service& service, const Request& put) {
  using Match = S3Conditions::Match;
  const Generation stored = s3_etag(service, service.send(put));
  const auto status_with = [&](Match match, const Generation& expected) {
    Request request = put;
    S3Conditions{.match = match}.add_to(request, expected);
    return service.send(std::move(request), {304, 400, 412, 501}).status;
  };
  S3Conditions found{.match = Match::unchecked};
  for (const Match match : {Match::quoted, Match::unquoted}) {
    if (status_with(match, no_objects_etag) != 412) break;
    if (status_with(match, stored) / 100 != 2) continue;
    found.match = match;
    break;
  }
  const int status = status_with(Match::unchecked, "");
  found.checks_absence = status == 412 || status == 304;
  return found;
}

S3Conditions try_and_tidy(const S3Service& service, const Request& put) {
  const Request removal{.method = "DELETE", .url = put.url, .subject = put.subject};
  try {
    // A server that says so has looked at the condition, and has stored nothing.
    Request first = put;
    S3Conditions().add_to(first, no_objects_etag);
    if (s3_error_code(service.send(std::move(first), {304, 400, 404, 412, 501})) == "NoSuchKey") {
      return {};
    }
    const S3Conditions found = try_conditions(service, put);
    service.send(removal, {403, 404, 405});
    return found;
  } catch (const std::exception&) {
    service.send_and_forget(removal);
    throw;
  }
}

}  // namespace

void S3Conditions::add_to(Request& request, const Generation& expected) const {
  if (expected.empty())
    return set_field(request.headers, "if-none-match", checks_absence ? "*" : "");
  if (match == Match::unchecked) return;
  std::string etag = expected;
  if (match == Match::unquoted) std::erase(etag, '"');
  set_field(request.headers, "if-match", std::move(etag));
}

S3Conditions learn_s3_conditions(const S3Service& service, const Request& put) {
  LearntConditions& learnt = learnt_conditions.get();
  const std::string bucket = service.settings().endpoint + ' ' + service.settings().bucket;
  std::unique_lock lock(learnt.mutex);
  Future<S3Conditions>& entry = learnt.by_bucket.try_emplace(bucket, nullptr).first->second;
  // It has a thread of its own, so that one writer's giving up does not fail the others.
  const bool starts = !entry.state() || (entry.state()->done() && entry.state()->error());
  if (starts) entry = Future<S3Conditions>();
  const Future<S3Conditions> trial = entry;
  lock.unlock();
  if (starts) {
    post_elastic([trial, put, kept = service.shared_from_this(), &service] {
      try {
        trial.state()->set_value(try_and_tidy(service, put));
      } catch (...) {
        trial.state()->set_error(capture_error());
      }
    });
  }
  while (!trial.state()->wait(0.05)) throw_if_cancelled();
  return trial.get();
}

}  // namespace einkorn::network
