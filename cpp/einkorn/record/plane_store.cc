#include "einkorn/record/plane_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/record/pinned_file.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/read_plan.h"

namespace einkorn {
namespace {

// What lies past the end of the plane reads as zeros.
class Band final : public Object {
 public:
  Band(ObjectPtr file, Extent stored, std::uint64_t size)
      : file_(std::move(file)), stored_(stored), size_(size) {}

  std::uint64_t size() const override { return size_; }
  Generation generation() const override { return file_->generation(); }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size_) return 0;
    out = out.first(std::min<std::uint64_t>(out.size(), size_ - offset));
    const std::size_t inside =
        std::min<std::uint64_t>(out.size(), stored_.size - std::min(offset, stored_.size));
    file_->read_into(stored_.offset + offset, out.first(inside));
    std::ranges::fill(out.subspan(inside), 0);
    return out.size();
  }

 private:
  ObjectPtr file_;
  Extent stored_;
  std::uint64_t size_;
};

class PlaneStore final : public Store {
 public:
  PlaneStore(const Location& file, PlaneLayout layout) : file_(file), layout_(std::move(layout)) {
    const std::uint64_t size = file_.get()->size();
    for (const std::uint64_t offset : layout_.offsets) {
      if (offset > size || layout_.plane_bytes > size - offset) {
        throw CorruptDataError(fmt::format("{} is cut short: it lacks the plane at offset {}",
                                           file.describe(), offset));
      }
    }
  }

  std::string describe(std::string_view key) const override {
    return fmt::format("{} of {}", key, file_.location().describe());
  }
  bool is_remote() const override { return file_.is_remote(); }
  const void* memory_identity() const override { return this; }
  bool is_read_only() const override { return true; }

  ObjectPtr open(const std::string& key) const override {
    const auto parts = network::split(key, '.');
    if (parts.size() != layout_.grid.size()) return nullptr;
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto count = static_cast<std::uint64_t>(layout_.grid[i]);
      const std::uint64_t place = network::parse_count(parts[i]).value_or(count);
      if (place >= count) return nullptr;
      number = number * count + place;
    }
    const std::uint64_t bands = (layout_.plane_bytes - 1) / layout_.band_bytes + 1;
    const std::uint64_t begin = number % bands * layout_.band_bytes;
    const Extent stored{layout_.offsets.at(number / bands) + begin,
                        std::min(layout_.band_bytes, layout_.plane_bytes - begin)};
    ObjectPtr file = file_.get();
    file_.check_unchanged(*file);
    return std::make_shared<Band>(std::move(file), stored, layout_.band_bytes);
  }

  Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const override {
    if (!is_remote()) return Store::start_open(key, hint);
    return Future<ObjectPtr>::start([self = shared_from_this(), key](const FutureState&) {
      const ObjectPtr band = self->open(key);
      return band ? make_memory_object(band->read(0, band->size())) : nullptr;
    });
  }

 private:
  PinnedFile file_;
  PlaneLayout layout_;
};

}  // namespace

StorePtr make_plane_store(const Location& file, PlaneLayout layout) {
  return std::make_shared<PlaneStore>(file, std::move(layout));
}

}  // namespace einkorn
