#include "einkorn/store/transaction/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <mutex>

#include "einkorn/store/memory_object.h"
#include "einkorn/store/posix/file_object.h"
#include "einkorn/store/posix/file_upload.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {

struct Spill::State {
  std::size_t budget;
  std::atomic<std::size_t> in_memory{0};
  std::mutex mutex;
  Descriptor file;
  std::string name;  // For messages.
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
    return read_file_range(state_->file, offset_ + offset, out.first(count), state_->name);
  }

 private:
  std::shared_ptr<Spill::State> state_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

void create_spill_file(Spill::State& state, const Location& destination) {
  std::error_code ignored;
  const std::string folder = destination.store->is_local()
                                 ? existing_folder(folder_of(destination.key))
                                 : (std::filesystem::temp_directory_path(ignored) / "").string();
  state.name = "the transaction's temporary file in " + folder;
#ifdef O_TMPFILE
  state.file = Descriptor(folder + ".", O_RDWR | O_TMPFILE);
  if (state.file) return;
#endif
  const StagedName name(unique_staging_name(folder + ".einkorn"));
  state.file = Descriptor(name.name(), O_RDWR | O_CREAT | O_EXCL);
  if (!state.file) throw_file_error("create", state.name);
}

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
    if (!state_->file) create_spill_file(*state_, destination);
    offset = std::exchange(state_->end, state_->end + size);
  }
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = ::pwrite(state_->file.number(), bytes.data() + done, size - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("write", state_->name);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return std::make_shared<SpilledObject>(state_, offset, size);
}

}  // namespace einkorn
