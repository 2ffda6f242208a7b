#include "einkorn/base/buffer.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size)
#define ASAN_UNPOISON_MEMORY_REGION(data, size)
#endif

namespace einkorn {
namespace {

constexpr std::size_t buffer_alignment = 64;
// Below this, malloc reuses memory as well as a pool would.
constexpr std::size_t smallest_pooled = std::size_t{64} << 10;
constexpr std::size_t huge_page = std::size_t{2} << 20;
// A block that this many later releases have passed over, for this long, is no longer wanted.
constexpr std::uint64_t stale_after = 1024;
constexpr std::chrono::seconds stale_time(1);

// Four sizes for each power of two, so that at most a fifth of a block is wasted.
std::size_t size_class(std::size_t size) {
  const std::size_t step = std::bit_floor(size) / 4;
  return (size + step - 1) / step * step;
}

std::uint8_t* map_pages(std::size_t size) {
  const std::size_t slack = size >= huge_page ? huge_page : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  auto* data = static_cast<std::uint8_t*>(mapped);
  if (slack == 0) return data;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  if (lead > 0) munmap(data, lead);
  munmap(data + lead + size, slack - lead);
#ifdef MADV_HUGEPAGE
  // Faulting fresh small pages in costs more than filling them.
  madvise(data + lead, size, MADV_HUGEPAGE);
#endif
  return data + lead;
}

void unmap_pages(std::uint8_t* data, std::size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(data, size);
  munmap(data, size);
}

int current_core() {
#ifdef __linux__
  return ::sched_getcpu();
#else
  return 0;
#endif
}

class BlockPool {
 public:
  BlockPool() { hold_across_fork(mutex_); }

  std::uint8_t* take(std::size_t size, int core) {
    {
      const std::lock_guard lock(mutex_);
      // The latest block that this core has filled is the likeliest to be in its cache still.
      const auto older = idle_.rbegin() + std::min<std::ptrdiff_t>(std::ssize(idle_), 128);
      auto found = std::find_if(idle_.rbegin(), older, [&](const Block& block) {
        return block.size == size && block.core == core;
      });
      if (found == older) {
        found = std::find_if(idle_.rbegin(), idle_.rend(),
                             [&](const Block& block) { return block.size == size; });
      }
      if (found != idle_.rend()) {
        std::uint8_t* data = found->data;
        idle_.erase(std::next(found).base());
        idle_bytes_ -= size;
        return data;
      }
    }
    return map_pages(size);
  }

  void give_back(std::uint8_t* data, std::size_t size, int core) {
    if (size > limit_) return unmap_pages(data, size);
    ASAN_POISON_MEMORY_REGION(data, size);
    const auto now = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    try {
      idle_.push_back({data, size, ++releases_, now, core});
    } catch (const std::bad_alloc&) {
      return unmap_pages(data, size);
    }
    idle_bytes_ += size;
    const auto is_stale = [&](const Block& block) {
      return block.release + stale_after < releases_ && block.time + stale_time < now;
    };
    while (!idle_.empty() && (idle_bytes_ > limit_ || is_stale(idle_.front()))) {
      const Block evicted = idle_.front();
      idle_bytes_ -= evicted.size;
      idle_.pop_front();
      lock.unlock();
      unmap_pages(evicted.data, evicted.size);
      lock.lock();
    }
  }

  std::size_t idle_bytes() {
    const std::lock_guard lock(mutex_);
    return idle_bytes_;
  }

 private:
  struct Block {
    std::uint8_t* data;
    std::size_t size;
    std::uint64_t release;
    std::chrono::steady_clock::time_point time;
    int core;  // Where it was last taken.
  };

  const std::size_t limit_ = std::max(std::size_t{512} << 20, default_read_ahead_bytes());
  std::mutex mutex_;
  std::deque<Block> idle_;
  std::size_t idle_bytes_ = 0;
  std::uint64_t releases_ = 0;
};

// Never destroyed: buffers are still dropped while the process exits.
BlockPool& block_pool() {
  return made_once([] { return new BlockPool; });
}

}  // namespace

Buffer Buffer::allocate(std::size_t size) {
  if (size < smallest_pooled) {
    auto block = std::make_shared_for_overwrite<std::uint8_t[]>(size + buffer_alignment - 1);
    const std::uint8_t* data = block.get();
    data += -reinterpret_cast<std::uintptr_t>(data) % buffer_alignment;
    ASAN_POISON_MEMORY_REGION(data + size, block.get() + buffer_alignment - 1 - data);
    return {std::move(block), data, size};
  }
  if (size > (std::size_t{1} << 60)) throw std::bad_alloc();
  const std::size_t capacity = size_class(size);
  const int core = current_core();
  std::uint8_t* data = block_pool().take(capacity, core);
  ASAN_UNPOISON_MEMORY_REGION(data, size);
  ASAN_POISON_MEMORY_REGION(data + size, capacity - size);
  const auto release = [=](std::uint8_t* block) { block_pool().give_back(block, capacity, core); };
  return {std::shared_ptr<std::uint8_t>(data, release), data, size};
}

Buffer Buffer::copy_of(std::string_view bytes) {
  Buffer buffer = allocate(bytes.size());
  if (!bytes.empty()) std::memcpy(buffer.data(), bytes.data(), bytes.size());
  return buffer;
}

std::size_t pooled_bytes() { return block_pool().idle_bytes(); }

}  // namespace einkorn
