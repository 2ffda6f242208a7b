// The entries of a zip file in another store, which can only be read.
#include <fmt/core.h>

#include "einkorn/base/fork.h"
#include "einkorn/store/atomic_store.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/waiting.h"
#include "einkorn/store/zip_archive.h"

namespace einkorn {
namespace {

// A small entry of a remote file is fetched whole as it is opened.
constexpr std::uint64_t small_entry_bytes = 64 << 10;

class ZipStore final : public Store {
 public:
  explicit ZipStore(Location file) : file_(std::move(file)) {}

  std::string describe(std::string_view key) const override {
    return fmt::format("{}{}|zip:{}", file_.store->is_local() ? "file://" : "", file_.describe(),
                       key);
  }
  bool may_block() const override { return file_.store->may_block(); }
  bool is_remote() const override { return file_.store->is_remote(); }
  const void* memory_identity() const override { return file_.store->memory_identity(); }
  bool is_read_only() const override { return true; }

  ObjectPtr open(const std::string& key) const override { return fetch(key, 0); }

  Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const override {
    if (!is_remote()) return Store::start_open(key, hint);
    return Future<ObjectPtr>::start(
        [this, self = shared_from_this(), key, hint](const FutureState&) {
          return fetch(key, hint.part == ReadHint::Part::whole ? hint.size : 0);
        });
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    const Contents contents = current();
    std::vector<std::string> keys;
    for (auto at = contents.directory->lower_bound(prefix);
         at != contents.directory->end() && at->first.starts_with(prefix); ++at) {
      add_to_listing(keys, at->first, prefix, listing);
    }
    return keys;
  }

 private:
  struct Contents {
    ObjectPtr archive;
    Generation generation;
    std::shared_ptr<const ZipDirectory> directory;
  };

  // A remote entry of up to `whole_bytes` is read now.
  ObjectPtr fetch(const std::string& key, std::uint64_t whole_bytes) const {
    for (bool is_retry = false;; is_retry = true) {
      const Contents contents = current();
      const auto found = contents.directory->find(key);
      if (found == contents.directory->end()) return nullptr;
      ObjectPtr entry = open_zip_entry(contents.archive, *found, describe(key));
      if (!is_remote()) return entry;
      try {
        const bool is_whole = entry->size() <= std::max(whole_bytes, small_entry_bytes);
        entry->read(0, is_whole ? entry->size() : 1);
        return entry;
      } catch (const VersionGoneError&) {
        remember(Contents());
        if (is_retry) throw;
      }
    }
  }

  // A remote file stays open, and a read finds out if it was replaced. Another is opened each time.
  Contents current() const {
    Contents contents = remember(std::nullopt);
    if (contents.archive) return contents;
    const ObjectPtr archive =
        await(file_.store->start_open(file_.key, {ReadHint::Part::end, zip_tail_bytes}));
    if (!archive)
      throw NotFoundError(fmt::format("the zip file {} does not exist", file_.describe()));
    if (contents.generation != archive->generation()) {
      try {
        contents.directory = std::make_shared<ZipDirectory>(read_zip_directory(*archive));
      } catch (const Error& error) {
        throw_error(error.kind(),
                    fmt::format("cannot read {}: {}", file_.describe(), error.what()));
      }
      contents.generation = archive->generation();
      remember(Contents{is_remote() ? archive : nullptr, contents.generation, contents.directory});
    }
    contents.archive = archive;
    return contents;
  }

  // Returns what was known before.
  Contents remember(const std::optional<Contents>& contents) const {
    const std::lock_guard lock(made_once([] { return new_fork_safe_mutex(); }));
    return contents ? std::exchange(known_, *contents) : known_;
  }

  Location file_;
  mutable Contents known_;
};

const StoreRegistration zip_registration({
    .driver = "zip",
    .schemes = {"zip"},
    .url_form = UrlForm::adapter,
    .defaults = {{"cache_pool", "cache_pool"},
                 {"compression", "deflate"},
                 {"data_copy_concurrency", "data_copy_concurrency"}},
    .open = [](const StoreArguments& given) -> StorePtr {
      return std::make_shared<ZipStore>(given.base);
    },
});

}  // namespace
}  // namespace einkorn
