#include "einkorn/store/posix/guarded_map.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/store/posix/file_object.h"

namespace einkorn {

// It is free while it has no start.
struct GuardedMap::Range {
  std::atomic<std::uint8_t*> start{nullptr};
  std::atomic<std::size_t> size{0};
  std::atomic<bool> has_failed{false};
};

namespace {

// The handler can take no lock. A process may have only some ten thousand maps anyway.
std::array<GuardedMap::Range, 8192> guarded_ranges;
struct sigaction earlier_bus_action;

void on_bus_error(int signal, siginfo_t* fault, void* context) {
  // Python's faulthandler raises it again, and then lets the read fail a second time.
  if (fault->si_code <= 0 && fault->si_pid == ::getpid()) return;
  const auto address = reinterpret_cast<std::uintptr_t>(fault->si_addr);
  for (GuardedMap::Range& range : guarded_ranges) {
    std::uint8_t* start = range.start;
    const std::size_t size = range.size;
    if (fault->si_code <= 0 || address - reinterpret_cast<std::uintptr_t>(start) >= size ||
        start != range.start)
      continue;
    range.has_failed = true;
    if (::mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
        MAP_FAILED)
      return;
  }
  if ((earlier_bus_action.sa_flags & SA_SIGINFO) != 0)
    return earlier_bus_action.sa_sigaction(signal, fault, context);
  ::sigaction(SIGBUS, &earlier_bus_action, nullptr);
  ::raise(SIGBUS);
}

void free_range(GuardedMap::Range& range) {
  range.size = 0;
  range.start = nullptr;
}

int* set_bus_handler() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  struct sigaction earlier{};
  const int result = ::sigaction(SIGBUS, &action, &earlier);
  // Two threads may get here at once.
  if (earlier.sa_sigaction != on_bus_error) earlier_bus_action = earlier;
  return new int(result);
}

}  // namespace

std::unique_ptr<const GuardedMap> GuardedMap::of(const Object& file) try {
  const auto* local = dynamic_cast<const FileObject*>(&file);
  if (local == nullptr || made_once([] { return set_bus_handler(); }) != 0) return nullptr;
  Buffer bytes = local->map();
  for (Range& range : guarded_ranges) {
    if (range.start != nullptr) continue;
    std::uint8_t* none = nullptr;
    if (!range.start.compare_exchange_strong(none, bytes.data())) continue;
    range.has_failed = false;
    range.size = bytes.size();
    auto* map = new (std::nothrow) GuardedMap(std::move(bytes), range);
    if (map == nullptr) free_range(range);
    return std::unique_ptr<const GuardedMap>(map);
  }
  return nullptr;
} catch (const Error&) {
  return nullptr;
}

GuardedMap::~GuardedMap() { free_range(range_); }

void GuardedMap::check() const {
  // The reads that it vouches for must not move past it.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (range_.has_failed) {
    throw ConflictError(
        "the file has changed since it was opened, or its disk has failed; make the source again");
  }
}

}  // namespace einkorn
