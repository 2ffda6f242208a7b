#include "einkorn/checkpoint/safetensors/meeting.h"

#include <fmt/core.h>

#include "einkorn/checkpoint/failure.h"
#include "einkorn/checkpoint/poll_deadline.h"

namespace einkorn::checkpoint::safetensors {

std::string Meeting::report_key(int host) const {
  return fmt::format("step-{}/{}", step_, host == 0 ? "" : fmt::format("{}.json", host));
}

std::string Meeting::verdict_key() const { return fmt::format("step-{}.json", step_); }

void Meeting::step(const std::function<void()>& each, const std::function<void()>& then) {
  ++step_;
  has_heard_ = false;
  std::exception_ptr error;
  Json report = Json::object();
  const auto attempt = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      if (error) return;
      error = capture_error();
      report = describe_failure(host_);
    }
  };
  attempt(each);
  if (host_ == 0) {
    // Even after a failure of its own, so that no host is still writing when the folder goes.
    attempt([&] { gather_reports(); });
    if (!error) attempt(then);
    attempt([&] { folder_.write_value(verdict_key(), seal(report), std::nullopt); });
  } else {
    attempt([&] {
      folder_.write_value(report_key(host_), seal(report), std::nullopt);
      await_verdict();
    });
  }
  if (error) std::rethrow_exception(error);
}

void Meeting::gather_reports() {
  std::vector<std::string> keys;
  std::size_t known = 0;
  for (PollDeadline deadline(folder_, timeout_seconds_);;) {
    keys = folder_.list_prefix(report_key(0), Listing::deep);
    if (std::cmp_equal(keys.size() + 1, hosts_)) break;
    if (std::exchange(known, keys.size()) != keys.size()) deadline.renew();
    if (deadline.pause()) continue;
    int late = 1;
    while (std::ranges::binary_search(keys, report_key(late))) ++late;
    throw TimeoutError(
        fmt::format("host {} did not write its files within {} s", late, timeout_seconds_));
  }
  has_heard_ = true;
  awaiting_for(keys.size(), folder_.store->write_concurrency(), [&](std::size_t i) {
    const Json report = read_sealed(folder_, keys[i]);
    if (report.is_null()) throw ConflictError("another job has begun to save there");
    throw_if_failure(report);
  });
}

void Meeting::await_verdict() {
  // Host 0 is the first to give up, so that its account is the one that all of them give.
  for (const PollDeadline deadline(folder_, 2 * timeout_seconds_);;) {
    const Json verdict = read_sealed(folder_, verdict_key());
    has_heard_ = !verdict.is_null();
    if (has_heard_) return throw_if_failure(verdict);
    if (!folder_.open_value(report_key(host_)))
      throw ConflictError("another job has begun to save there");
    if (deadline.pause()) continue;
    throw TimeoutError(fmt::format("host 0 did not complete it within {} s", 2 * timeout_seconds_));
  }
}

bool Meeting::leave() const {
  if (!has_heard_) return false;
  if (host_ != 0) {
    folder_.write_value(report_key(host_), std::nullopt, std::nullopt);
    return false;
  }
  for (const PollDeadline deadline(folder_, timeout_seconds_);
       !folder_.list_prefix(report_key(0), Listing::deep).empty();) {
    if (!deadline.pause()) return false;
  }
  return true;
}

}  // namespace einkorn::checkpoint::safetensors
