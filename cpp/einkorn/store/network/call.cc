#include "einkorn/store/network/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "einkorn/store/network/content_encoding.h"
#include "einkorn/store/network/loop.h"
#include "einkorn/store/network/request_queue.h"
#include "einkorn/store/store.h"

namespace einkorn::network {
namespace {

constexpr int most_detours = 12;
// The time in which a transfer moved before it broke is not taken from the deadline, this often.
constexpr int most_free_transfers = 4;

ErrorKind kind_of_status(int status) {
  if (status == 401 || status == 403 || status == 407) return ErrorKind::permission_denied;
  if (status == 404 || status == 410) return ErrorKind::not_found;
  if (status == 413) return ErrorKind::limit_exceeded;
  if (status == 405 || status == 501) return ErrorKind::unsupported;
  return ErrorKind::io;
}

bool is_redirect(const Request& request, const Response& response) {
  const int status = response.status;
  const bool keeps_method = status == 307 || status == 308;
  const std::string_view location = response.header("location");
  if (location.empty() ||
      !(keeps_method || (status >= 301 && status <= 303 && request.method == "GET"))) {
    return false;
  }
  // A web server says of a folder's name that it should end with "/".
  return percent_decode(UrlParts::of(follow_location(request.url, location)).path) !=
         percent_decode(UrlParts::of(request.url).path) + '/';
}

// From a half to one. Processes that were forked together must not draw alike.
double jitter() {
  struct Generator {
    std::minstd_rand engine{std::random_device()()};
  };
  static PerProcess<Generator> generator;
  return std::uniform_real_distribution(0.5, 1.0)(generator.get().engine);
}

// The origins that this process has connected to. Only the loop's thread uses them.
PerProcess<std::set<std::string>> reached_origins;

// Only the loop's thread uses one. It keeps its place in the queue while it backs off, which eases
// the load on a server that is refusing requests.
class Call final : public std::enable_shared_from_this<Call> {
 public:
  Call(ServicePtr service, Request request, Interpreter interpreter,
       std::shared_ptr<FutureState> result)
      : service_(std::move(service)),
        policy_(service_->policy()),
        request_(std::move(request)),
        interpreter_(std::move(interpreter)),
        result_(std::move(result)),
        bytes_(total_size(request_.body) + request_.expected_bytes),
        redirect_(request_.shortcut) {}

  void enter() {
    queue_ = RequestQueue::of(*service_);
    queue_->enter(bytes_, [self = shared_from_this()] {
      if (self->result_->done()) return false;
      self->admitted_ = true;
      // Time in a queue counts only if nothing ahead was answered, so a dead server fails them all.
      self->began_ = std::max(self->began_, self->queue_->answered_at);
      self->wait_for_rate();
      return true;
    });
  }

  void leave() {
    if (transfer_ != 0) cancel_transfer(std::exchange(transfer_, 0));
    if (std::exchange(admitted_, false)) queue_->leave(bytes_);
  }

 private:
  template <typename Step>
  void guard(Step step) {
    try {
      if (!result_->done()) step();
    } catch (const VersionGoneError&) {
      queue_->answered_at = steady_seconds();
      result_->set_error(capture_error());
    } catch (const Error& error) {
      result_->set_error(with_subject(error));
    } catch (...) {
      result_->set_error(capture_error());
    }
    if (result_->done()) leave();
  }

  std::function<void()> later(void (Call::*step)()) {
    return [self = shared_from_this(), step] { self->guard([&] { (*self.*step)(); }); };
  }

  std::exception_ptr with_subject(const Error& error) const {
    try {
      throw_error(error.kind(),
                  fmt::format("{} {}: {}", request_.method, request_.subject, error.what()));
    } catch (...) {
      return capture_error();
    }
  }

  void wait_for_rate() {
    const bool writes = request_.method != "GET" && request_.method != "HEAD";
    const double wait = book_request(service_->options().rate, writes);
    began_ += wait;
    if (wait > 0) return run_after(wait, later(&Call::find_credentials));
    later (&Call::find_credentials)();
  }

  void find_credentials() {
    if (!service_->credentials()) return send();
    credentials_ = service_->credentials()->get();
    if (credentials_->state()->done()) return send();
    credentials_->state()->when_done([step = later(&Call::send)] { post_to_loop(step); });
  }

  void send() {
    sent_ = request_;
    origin_ = service_->origin();
    if (sent_.url.starts_with('/')) sent_.url.insert(0, origin_);
    if (!redirect_.empty()) sent_.url = redirect_;
    if (sent_.url.starts_with(origin_ + '/')) {
      service_->authorize(sent_, credentials_ ? *credentials_->get() : Credentials());
    } else if (!redirect_.empty()) {
      set_field(sent_.headers, "authorization", "");
    }
    sent_at_ = steady_seconds();
    const double left = std::max(began_ + policy_.deadline - sent_at_, 1.0);
    auto done = [self = shared_from_this()](Response response) {
      self->transfer_ = 0;
      self->guard([&] { self->receive(response); });
    };
    transfer_ = start_transfer(std::make_unique<Transfer>(
        sent_, service_->environment(), std::min(policy_.stall, left), std::move(done)));
  }

  void receive(Response& response) {
    may_have_landed_ |= response.times_sent > (response.fault == Fault::none ? 1 : 0);
    if (response.times_sent > 0) reached_origins.get().insert(origin_);
    // The address that a redirect gave may have expired.
    if (!std::exchange(request_.shortcut, "").empty() &&
        (response.fault != Fault::none || response.status >= 400)) {
      return detour("");
    }
    if (response.fault == Fault::lasting) throw IoError(response.fault_text);
    if (response.fault != Fault::none) {
      if (retries_ < most_free_transfers) began_ += response.moving_seconds;
      return retry(response.fault == Fault::stalled ? ErrorKind::timeout : ErrorKind::io,
                   response.fault_text);
    }
    if (response.status >= 400) try_to_decompress(response);
    if (service_->adapt(sent_, response)) return detour("");
    if (is_redirect(sent_, response)) return follow(response);
    response.may_have_landed = may_have_landed_;
    response.redirected_to = redirect_;
    if (request_.decodes && response.status == 200) decompress_body(response, request_.most_bytes);
    std::any value;
    try {
      value = interpreter_(request_, response);
    } catch (const PassingError& error) {
      may_have_landed_ = true;
      return retry(ErrorKind::io, describe(response, error.what()));
    }
    if (!value.has_value()) return refuse(response);
    if (value.type() == typeid(SendAgain)) return detour("");
    queue_->answered_at = steady_seconds();
    result_->set_value(std::move(value));
  }

  void follow(const Response& response) {
    const std::string target = follow_location(sent_.url, response.header("location"));
    if (target.empty() || (sent_.url.starts_with("https:") && !target.starts_with("https:"))) {
      throw IoError(describe(response, "it redirects to a URL that is insecure or not HTTP"));
    }
    detour(target);
  }

  void detour(std::string redirect) {
    if (++detours_ > most_detours) {
      throw IoError(fmt::format("it was redirected more than {} times", most_detours));
    }
    redirect_ = std::move(redirect);
    find_credentials();
  }

  void refuse(const Response& response) {
    const Refusal refusal = service_->refusal(response);
    may_have_landed_ |= !refusal.is_certain;
    const bool is_anonymous = credentials_ && credentials_->get()->is_anonymous();
    const bool is_denied = kind_of_status(response.status) == ErrorKind::permission_denied;
    if (credentials_ && (refusal.blames_credentials || (is_anonymous && is_denied)) &&
        !std::exchange(renewed_, true)) {
      service_->credentials()->reject(credentials_->get());
      return detour("");
    }
    std::string text = describe(response, refusal.message);
    if (refusal.is_passing) {
      const auto asked = parse_count(response.header("retry-after")).value_or(0);
      return retry(ErrorKind::io, text, static_cast<double>(asked));
    }
    queue_->answered_at = steady_seconds();
    if (is_anonymous && is_denied) text += " (the request was sent without credentials)";
    throw_error(is_denied || !refusal.blames_credentials ? kind_of_status(response.status)
                                                         : ErrorKind::permission_denied,
                text);
  }

  // The status says what went wrong even if the body cannot be read.
  static void try_to_decompress(Response& response) {
    try {
      decompress_body(response, 64 << 10);
    } catch (const Error&) {
      response.body = {};
    }
  }

  void retry(ErrorKind kind, const std::string& cause, double least_delay = 0) {
    const double spent = steady_seconds() - began_;
    const double longest =
        std::min(policy_.first_delay * std::exp2(std::min(retries_, 60)), policy_.longest_delay);
    const double delay = std::max(longest * jitter(), least_delay);
    // A server that is silent, and does not refuse, may only be slow.
    const bool is_unknown = kind != ErrorKind::timeout && !reached_origins.get().contains(origin_);
    // One with a short queue drops some of a burst of connections, while it answers others.
    const bool is_busy = kind == ErrorKind::timeout && queue_->answered_at > sent_at_;
    const double deadline = is_busy ? std::max(policy_.deadline, policy_.stall) : policy_.deadline;
    if (retries_ >= policy_.most_retries ||
        spent + delay >= (is_unknown ? policy_.first_contact : deadline)) {
      const bool is_unsure = may_have_landed_ && request_.method != "GET";
      throw_error(kind, fmt::format("{}; gave up after {} {} in {:.1f} s{}", cause, retries_ + 1,
                                    retries_ == 0 ? "try" : "tries", spent,
                                    is_unsure ? ", one of which may have taken effect" : ""));
    }
    ++retries_;
    detours_ = 0;
    redirect_.clear();
    run_after(delay, later(&Call::wait_for_rate));
  }

  std::string describe(const Response& response, std::string message) const {
    for (const std::string& secret : sent_.secrets) {
      constexpr std::string_view blot = "(hidden)";
      for (std::size_t at = message.find(secret); !secret.empty() && at != std::string::npos;
           at = message.find(secret, at + blot.size())) {
        message.replace(at, secret.size(), blot);
      }
    }
    if (message.empty()) return fmt::format("status {}", response.status);
    return fmt::format("status {}, {}", response.status, quote(message, 500));
  }

  const ServicePtr service_;
  const Service::Policy& policy_;
  Request request_;
  const Interpreter interpreter_;
  const std::shared_ptr<FutureState> result_;
  const std::uint64_t bytes_;

  std::shared_ptr<RequestQueue> queue_;
  bool admitted_ = false;
  double began_ = steady_seconds();
  std::optional<Future<CredentialsPtr>> credentials_;
  bool renewed_ = false;
  std::string origin_;
  Request sent_;
  double sent_at_ = 0;
  std::uint64_t transfer_ = 0;
  std::string redirect_;
  int detours_ = 0;
  int retries_ = 0;
  bool may_have_landed_ = false;
};

}  // namespace

void begin_call(ServicePtr service, Request request, Interpreter interpreter,
                const std::shared_ptr<FutureState>& result) {
  const auto call = std::make_shared<Call>(std::move(service), std::move(request),
                                           std::move(interpreter), result);
  result->when_done([weak = std::weak_ptr(call), state = result.get(), born = fork_generation()] {
    if (!state->cancelled() || born != fork_generation()) return;
    post_to_loop([weak] {
      if (const auto cancelled = weak.lock()) cancelled->leave();
    });
  });
  post_to_loop([call] { call->enter(); });
}

}  // namespace einkorn::network
