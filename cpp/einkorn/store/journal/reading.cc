#include "einkorn/store/journal/reading.h"

#include <map>

#include "einkorn/store/journal/disputes.h"
#include "einkorn/store/journal/recovery.h"
#include "einkorn/store/journal/redo.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

bool is_decided(const Journal& journal, const Marker& marker) {
  const std::optional<Journal> leader = find_leader(journal, marker);
  return leader && leader->is_committed(marker.id);
}

StorePtr view_with_disputes(const StorePtr& store, const Journal& journal) {
  const auto disputes = std::make_shared<const Disputes>(journal);
  return make_read_view(
      store,
      [store, disputes](const std::string& key) {
        ObjectPtr object = store->open(key);
        disputes->check(key, dynamic_cast<const FileObject*>(object.get()));
        return object;
      },
      nullptr);
}

StorePtr view_with_commit(const StorePtr& store, Redo loaded) {
  const auto redo = std::make_shared<const Redo>(std::move(loaded));
  const auto numbers = std::make_shared<std::map<std::string, std::size_t>>();
  for (std::size_t i = 0; i < redo->record().size(); ++i) numbers->emplace(redo->key(i), i);
  return make_read_view(
      store,
      [store, redo, numbers](const std::string& key) {
        const auto found = numbers->find(key);
        return found == numbers->end() ? store->open(key) : redo->open(found->second);
      },
      [store, redo, numbers](const std::string& prefix, Listing listing) {
        std::vector<std::pair<std::string, bool>> present;
        for (const auto& [key, number] : *numbers) {
          present.emplace_back(key, redo->record()[number].action == RecordEntry::Action::replace);
        }
        std::vector<std::string> keys = store->list(prefix, listing);
        amend_listing(keys, prefix, listing, present);
        return keys;
      });
}

class FileScope final : public Scope {
 public:
  FileScope(StorePtr store, Journal journal, const FileStoreOptions& options, bool on_network)
      : store_(std::move(store)),
        journal_(std::move(journal)),
        pending_(journal_.pending()),
        disputes_(journal_.disputes()),
        options_(options),
        on_network_(on_network) {}

  StorePtr committed_view() const override {
    if (!open_if_present(pending_, on_network_) && !open_if_present(disputes_, on_network_)) {
      return nullptr;
    }
    const StorePtr view = journal_view(store_, journal_, options_, on_network_);
    return view == store_ ? nullptr : view;
  }

  // A commit changes the counter after its keys, and withdraws its marker after that. So one that
  // changes a key between two stamps shows in the marker or the counter of the second.
  std::string stamp() const override {
    std::string stamp;
    if (const std::optional<Marker> marker = read_marker(pending_, on_network_)) {
      stamp = marker->id + (is_decided(journal_, *marker) ? "+" : "-");
    }
    return stamp + journal_.read_counter(on_network_);
  }

  std::shared_ptr<void> hold() const override {
    const auto lock = std::make_shared<std::optional<FileLock>>();
    keep_commits_out(journal_, options_, *lock);
    return lock;
  }

  std::pair<std::uint64_t, std::uint64_t> rank() const override { return journal_.rank(); }

  void sweep() const override {
    // Without locks, a live writer's files cannot be told from a dead one's.
    if (options_.locking == Locking::system) sweep_journal(journal_, options_);
  }

 private:
  StorePtr store_;
  Journal journal_;
  std::string pending_;
  std::string disputes_;
  FileStoreOptions options_;
  bool on_network_;
};

}  // namespace

StorePtr journal_view(StorePtr store, const Journal& journal, const FileStoreOptions& options,
                      bool recheck) {
  std::optional<Redo> redo;
  while (const std::optional<Marker> marker = recover_for_read(journal, options)) {
    try {
      if (is_decided(journal, *marker)) redo = Redo::load(journal, marker->id);
      break;
    } catch (const CorruptDataError&) {
      // Someone who may write can have finished the commit meanwhile.
      const std::optional<Marker> now = read_marker(journal.pending());
      if (now && now->id == marker->id) throw;
    }
  }
  if (journal.has_disputes(recheck)) store = view_with_disputes(store, journal);
  return redo ? view_with_commit(store, std::move(*redo)) : store;
}

ScopePtr make_file_scope(StorePtr store, Journal journal, const FileStoreOptions& options,
                         bool on_network) {
  return std::make_shared<FileScope>(std::move(store), std::move(journal), options, on_network);
}

}  // namespace einkorn
