#include "einkorn/store/network/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "einkorn/base/fork.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/call.h"
#include "einkorn/store/network/locks.h"
#include "einkorn/store/network/loop.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

Service::Policy policy_of(const RequestOptions& options, const Environment& environment) {
  const auto seconds = [&](std::optional<double> given, const char* variable, double fallback) {
    return given ? *given : environment.number(variable).value_or(fallback);
  };
  const RetryOptions& retries = options.retries;
  const double requests = options.limit
                              ? options.limit->requests
                              : environment.number("EINKORN_REQUEST_CONCURRENCY").value_or(256);
  const double first_delay = seconds(retries.first_delay, "EINKORN_RETRY_DELAY", 0.1);
  const double deadline = seconds(retries.deadline, "EINKORN_REQUEST_DEADLINE", 100);
  // Such an origin is more likely a mistake than an outage, unless the user has said what to do.
  const bool is_chosen =
      retries.deadline || retries.most_retries || environment.number("EINKORN_REQUEST_DEADLINE");
  return {.most_requests = static_cast<int>(std::clamp(requests, 1.0, 1e6)),
          .most_retries = retries.most_retries.value_or(32),
          .first_delay = first_delay,
          .longest_delay = retries.longest_delay.value_or(std::max(first_delay, 16.0)),
          .stall = seconds(retries.stall, "EINKORN_STALL_TIMEOUT", 30),
          .deadline = deadline,
          .first_contact = is_chosen ? deadline : std::min(deadline, 100 * first_delay)};
}

// The words of a page or a text, on one line.
std::string readable_text(const Response& response) {
  const bool has_tags = trim(response.body.view()).starts_with('<');
  std::string text;
  bool in_tag = false;
  for (const char c : response.body.view()) {
    if (has_tags && (c == '<' || c == '>')) in_tag = c == '<';
    if (!in_tag && !(has_tags && c == '>') && static_cast<unsigned char>(c) > ' ') {
      text += c;
    } else if (!text.empty() && text.back() != ' ') {
      text += ' ';
    }
  }
  return std::string(trim(text));
}

struct ForgottenRequests {
  std::atomic<int> count{0};
};
PerProcess<ForgottenRequests> forgotten_requests;

void wait_for_forgotten_requests() {
  const double until = steady_seconds() + 3;
  while (forgotten_requests.get().count > 0 && steady_seconds() < until) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace

Service::Service(std::string origin, RequestOptions options, EnvironmentPtr environment,
                 std::shared_ptr<CredentialCache> credentials)
    : origin_(std::move(origin)),
      options_(std::move(options)),
      environment_(std::move(environment)),
      credentials_(std::move(credentials)),
      policy_(policy_of(options_, *environment_)) {}

void Service::start_call(Request request, Interpreter interpreter,
                         const std::shared_ptr<FutureState>& result) const {
  begin_call(shared_from_this(), std::move(request), std::move(interpreter), result);
}

Response Service::send(Request request, std::vector<int> tolerated) const {
  const auto accept = [tolerated = std::move(tolerated)](Request& sent, const Response& response) {
    if (response.succeeded() && response.too_large) {
      throw LimitExceededError(
          fmt::format("the response is past the limit of {} bytes", sent.most_bytes));
    }
    const bool accepted = response.succeeded() || std::ranges::count(tolerated, response.status);
    return accepted ? std::any(response) : std::any();
  };
  return await(start<Response>(std::move(request), accept));
}

void Service::send_and_forget(Request request) const {
  // This comes after the libraries' own handler, and so runs before it.
  lock_libraries().unlock();
  made_once([] { return new int(std::atexit(wait_for_forgotten_requests)); });
  const auto accept = [](Request&, const Response& response) {
    return response.status < 500 && response.status != 429 ? std::any(Done()) : std::any();
  };
  const Future<Done> sent = start<Done>(std::move(request), accept);
  std::atomic<int>& count = forgotten_requests.get().count;
  ++count;
  sent.state()->when_done([&count] { --count; });
}

Refusal Service::refusal(const Response& response) const {
  const int status = response.status;
  return {.message = readable_text(response),
          .is_passing =
              status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505),
          .is_certain = status >= 300 && status < 500 && status != 408,
          .blames_credentials = status == 401};
}

}  // namespace einkorn::network
