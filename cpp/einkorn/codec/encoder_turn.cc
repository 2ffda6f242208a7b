#include "einkorn/codec/encoder_turn.h"

#include <condition_variable>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"

namespace einkorn {
namespace {

struct FreeTurns {
  std::mutex mutex;
  std::condition_variable returned;
  std::vector<std::shared_ptr<void>> contexts{static_cast<std::size_t>(core_count())};
};
PerProcess<FreeTurns> free_turns;
thread_local EncoderTurn* held_turn = nullptr;

}  // namespace

EncoderTurn::EncoderTurn() : holder_(held_turn != nullptr ? held_turn : this) {
  if (holder_ != this) return;
  FreeTurns& turns = free_turns.get();
  std::unique_lock lock(turns.mutex);
  turns.returned.wait(lock, [&] { return !turns.contexts.empty(); });
  zstd_context_ = std::move(turns.contexts.back());
  turns.contexts.pop_back();
  held_turn = this;
}

EncoderTurn::~EncoderTurn() {
  if (holder_ != this) return;
  held_turn = nullptr;
  FreeTurns& turns = free_turns.get();
  {
    const std::lock_guard lock(turns.mutex);
    turns.contexts.push_back(std::move(zstd_context_));
  }
  turns.returned.notify_one();
}

}  // namespace einkorn
