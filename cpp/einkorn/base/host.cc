#include "einkorn/base/host.h"

#include <thread>

namespace einkorn {
namespace {

Host* installed_host = nullptr;

}  // namespace

Host::~Host() = default;

void set_host(Host* host) { installed_host = host; }
Host* current_host() { return installed_host; }

void lock_host() {
  if (installed_host != nullptr) installed_host->lock();
}

void unlock_host() {
  if (installed_host != nullptr) installed_host->unlock();
}

void check_interrupt() {
  if (installed_host != nullptr) installed_host->check_interrupt();
}

HostPause::HostPause() : was_locked_(installed_host != nullptr && installed_host->is_locked()) {
  unlock_host();
}

HostPause::~HostPause() { was_locked_ ? lock_host() : unlock_host(); }

void sleep_forever() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace einkorn
