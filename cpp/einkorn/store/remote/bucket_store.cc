#include "einkorn/store/remote/bucket_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/entropy.h"
#include "einkorn/base/fork.h"
#include "einkorn/store/network/loop.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

constexpr std::uint64_t first_part_bytes = 8 << 20;
// A value that is at hand whole goes in parts only past this size.
constexpr std::uint64_t most_bytes_at_once = 32 << 20;

class BucketUpload final : public Upload {
 public:
  BucketUpload(std::shared_ptr<const BucketStore> store, std::string key, WriteOptions options)
      : store_(std::move(store)), key_(std::move(key)), options_(std::move(options)) {}
  BucketUpload(const BucketUpload&) = delete;
  BucketUpload& operator=(const BucketUpload&) = delete;

  // A finalizer may be the caller, so this must not wait.
  ~BucketUpload() override {
    try {
      if (parts_ && process_ == fork_generation()) {
        store_->service().send_and_forget(parts_->abandon());
      }
    } catch (const std::exception&) {
      // The parts stay until the service expires them.
    }
  }

  void append(std::string_view bytes) override { add(Buffer::copy_of(bytes)); }
  void commit() override { finish(); }

  void add(const Buffer& bytes) {
    held_.push_back(bytes);
    held_bytes_ += bytes.size();
    while (held_bytes_ > part_size() && !refused_) {
      if (!parts_) parts_ = store_->begin_parts(key_, options_);
      refused_ = !parts_;
      if (refused_) return;
      parts_->send(slice_parts(held_, 0, part_size()));
      held_ = slice_parts(held_, part_size(), held_bytes_);
      held_bytes_ -= part_size();
      ++parts_sent_;
    }
  }

  std::optional<Generation> finish() {
    if (refused_) return std::nullopt;
    if (!parts_) return store_->write_at_once(key_, held_, options_);
    std::optional<Generation> generation = parts_->finish(std::move(held_));
    if (generation) parts_.reset();
    return generation;
  }

 private:
  // S3 takes 10,000 parts of up to 5 GiB. Sizes that double reach its 5 TiB within that.
  std::uint64_t part_size() const { return first_part_bytes << std::min(parts_sent_ / 1000, 9); }

  std::shared_ptr<const BucketStore> store_;
  std::string key_;
  WriteOptions options_;
  std::uint64_t process_ = fork_generation();
  std::vector<Buffer> held_;
  std::uint64_t held_bytes_ = 0;
  std::unique_ptr<PartedWrite> parts_;
  int parts_sent_ = 0;
  bool refused_ = false;
};

}  // namespace

std::optional<Generation> BucketStore::write(const std::string& key, std::span<const Buffer> parts,
                                             const WriteOptions& options) {
  check_bucket_key(key);
  return insist(key, options, [&] {
    if (total_size(parts) <= most_bytes_at_once) return write_at_once(key, parts, options);
    BucketUpload upload(std::static_pointer_cast<BucketStore>(shared_from_this()), key, options);
    for (const Buffer& part : parts) upload.add(part);
    return upload.finish();
  });
}

std::optional<Generation> BucketStore::remove(const std::string& key, const WriteOptions& options) {
  return insist(key, options, [&] { return remove_once(key, options); });
}

std::optional<Generation> BucketStore::insist(
    const std::string& key, const WriteOptions& options,
    const std::function<std::optional<Generation>()>& change) const {
  const Service::Policy& policy = service().policy();
  const double until = steady_seconds() + policy.deadline;
  for (int attempt = 0;; back_off(++attempt)) {
    std::optional<Generation> generation = change();
    if (generation || !options.if_equal || !has_generation(key, *options.if_equal)) {
      return generation;
    }
    throw_if_cancelled();
    if (attempt >= policy.most_retries || steady_seconds() > until) {
      throw IoError(fmt::format(
          "the server refused {} changes of {} for their condition, although that holds",
          attempt + 1, describe(key)));
    }
  }
}

std::unique_ptr<Upload> BucketStore::begin_upload(const std::string& key) {
  check_bucket_key(key);
  return std::make_unique<BucketUpload>(std::static_pointer_cast<BucketStore>(shared_from_this()),
                                        key, WriteOptions());
}

}  // namespace einkorn::network
