#include "einkorn/store/network/credentials.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/network/locks.h"

namespace einkorn::network {
namespace {

// The metadata services hand out the same token until about five minutes before its end.
constexpr double renewal_margin = 225;
// Credentials that name no end may be in a file that is rewritten.
constexpr double second_look_seconds = 300;

}  // namespace

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::shared_ptr<CredentialCache> CredentialCache::shared(const std::string& settings, Finder find) {
  auto& caches =
      made_once([] { return new std::map<std::string, std::shared_ptr<CredentialCache>>; });
  const auto lock = lock_shared_state();
  if (caches.size() > 64) {
    std::erase_if(caches, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  std::shared_ptr<CredentialCache>& cache = caches[settings];
  if (!cache) cache = std::make_shared<CredentialCache>(std::move(find));
  return cache;
}

Future<CredentialsPtr> CredentialCache::get() {
  const double now = wall_seconds();
  auto lock = lock_shared_state();
  if (renewal_process_ != fork_generation()) renewal_.reset();
  const bool starts = !renewal_ && now >= renew_at_;
  if (starts) {
    renewal_.emplace();
    renewal_process_ = fork_generation();
  }
  const std::optional<Future<CredentialsPtr>> renewal = renewal_;
  CredentialsPtr usable = now < usable_until_ || !renewal ? current_ : nullptr;
  lock.unlock();
  // This may be the network's own thread, which a renewal waits for.
  if (starts &&
      !try_post(Pool::elastic, [self = shared_from_this(), renewal] { self->renew(*renewal); })) {
    lock.lock();
    renewal_.reset();
    lock.unlock();
    renewal->state()->set_error(no_thread_error());
  }
  return usable ? Future<CredentialsPtr>::run([&] { return usable; }) : *renewal;
}

void CredentialCache::reject(const CredentialsPtr& refused) {
  const auto lock = lock_shared_state();
  if (refused == current_) renew_at_ = usable_until_ = 0;
}

void CredentialCache::renew(const Future<CredentialsPtr>& result) {
  const auto found = Future<CredentialsPtr>::run([&] {
    auto fresh = std::make_shared<const Credentials>(find_());
    const auto lock = lock_shared_state();
    // A metadata service that is busy looks like none at all.
    if (fresh->is_anonymous() && current_ && std::isfinite(current_->expires)) {
      throw PermissionDeniedError("the credentials have expired, and their source does not answer");
    }
    return fresh;
  });
  const std::exception_ptr error = found.state()->error();
  {
    const auto lock = lock_shared_state();
    const double now = wall_seconds();
    renewal_.reset();
    if (error) {
      renew_at_ = std::min(usable_until_, now + 5);
    } else {
      current_ = found.get();
      // If this machine's clock is wrong, only the server can tell whether they hold.
      const double life = std::max(current_->expires - now, 1.0);
      renew_at_ = now + (std::isfinite(life) ? life - std::min(renewal_margin, life / 2)
                                             : second_look_seconds);
      usable_until_ = now + life - std::min(10.0, life / 10);
    }
  }
  error ? result.state()->set_error(error) : result.state()->set_value(found.get());
}

}  // namespace einkorn::network
