#include "einkorn/store/network/locks.h"

#include <curl/curl.h>
#include <pthread.h>

#include <cstdlib>

#include "einkorn/base/fork.h"
#include "einkorn/base/tracked_writes.h"

namespace einkorn::network {
namespace {

std::shared_mutex* library_mutex = new std::shared_mutex;
pthread_once_t libraries_once = PTHREAD_ONCE_INIT;

[[maybe_unused]] const bool fork_waits_for_libraries =
    on_fork([] { library_mutex->lock(); }, [] { library_mutex->unlock(); },
            [] { library_mutex = new std::shared_mutex; });

void set_up_libraries() {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  // Handlers that are added later run earlier, so the lock's holders have left OpenSSL before it
  // cleans up. Writes may still need it.
  std::atexit([] {
    report_failed_writes();
    library_mutex->lock();
  });
}

}  // namespace

std::shared_lock<std::shared_mutex> lock_libraries() {
  std::shared_lock lock(*library_mutex);
  pthread_once(&libraries_once, set_up_libraries);
  return lock;
}

std::unique_lock<std::mutex> lock_shared_state() {
  return std::unique_lock(made_once([] { return new_fork_safe_mutex(); }));
}

}  // namespace einkorn::network
