#include "einkorn/store/transaction/spill.h"

#include <atomic>
#include <mutex>

#include "einkorn/store/memory_object.h"
#include "einkorn/store/posix/temporary_file.h"

namespace einkorn {

struct Spill::State {
  std::size_t budget;
  std::atomic<std::size_t> in_memory{0};
  std::mutex mutex;
  std::unique_ptr<TemporaryFile> file;
  std::uint64_t end = 0;
};

namespace {

class SpilledObject final : public Object {
 public:
  SpilledObject(std::shared_ptr<Spill::State> state, std::uint64_t offset, std::uint64_t size)
      : state_(std::move(state)), offset_(offset), size_(size) {}

  std::uint64_t size() const override { return size_; }
  Generation generation() const override { return std::to_string(offset_); }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size_) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), size_ - offset);
    state_->file->read(offset_ + offset, out.first(count));
    return count;
  }

 private:
  std::shared_ptr<Spill::State> state_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace

Spill::Spill(std::size_t budget) : state_(std::make_shared<State>()) { state_->budget = budget; }

ObjectPtr Spill::keep(Buffer bytes, const Location& destination) {
  const std::size_t size = bytes.size();
  if ((state_->in_memory += size) <= state_->budget || !destination.store->may_block()) {
    const std::shared_ptr<const void> counted(
        bytes.data(), [state = state_, bytes](const void*) { state->in_memory -= bytes.size(); });
    return make_memory_object({counted, bytes.data(), size});
  }
  state_->in_memory -= size;
  std::uint64_t offset = 0;
  {
    const std::lock_guard lock(state_->mutex);
    if (!state_->file)
      state_->file = std::make_unique<TemporaryFile>(temporary_folder_for(destination));
    offset = std::exchange(state_->end, state_->end + size);
  }
  state_->file->write(offset, bytes.view());
  return std::make_shared<SpilledObject>(state_, offset, size);
}

}  // namespace einkorn
