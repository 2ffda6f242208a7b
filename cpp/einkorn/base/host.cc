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

void sleep_forever() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace einkorn
