#include "einkorn/codec/encoder_permit.h"

#include <condition_variable>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"

namespace einkorn {
namespace {

struct FreePermits {
  std::mutex mutex;
  std::condition_variable returned;
  std::vector<std::shared_ptr<void>> contexts{static_cast<std::size_t>(core_count())};
};
PerProcess<FreePermits> free_permits;
thread_local EncoderPermit* held_permit = nullptr;

}  // namespace

EncoderPermit::EncoderPermit() : holder_(held_permit != nullptr ? held_permit : this) {
  if (holder_ != this) return;
  FreePermits& permits = free_permits.get();
  std::unique_lock lock(permits.mutex);
  permits.returned.wait(lock, [&] { return !permits.contexts.empty(); });
  zstd_context_ = std::move(permits.contexts.back());
  permits.contexts.pop_back();
  held_permit = this;
}

EncoderPermit::~EncoderPermit() {
  if (holder_ != this) return;
  held_permit = nullptr;
  FreePermits& permits = free_permits.get();
  {
    const std::lock_guard lock(permits.mutex);
    permits.contexts.push_back(std::move(zstd_context_));
  }
  permits.returned.notify_one();
}

}  // namespace einkorn
