#include "einkorn/array/chunks/chunk_writer.h"

#include <algorithm>
#include <map>

#include "einkorn/array/chunks/value_merge.h"
#include "einkorn/base/entropy.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// A write that fills a huge region from a small source is planned this many chunks at a time.
constexpr std::size_t planned_chunks = std::size_t{1} << 18;
// A server that keeps losing replies is an error in the end.
constexpr int most_unknown_outcomes = 32;

class BatchWriter {
 public:
  BatchWriter(const ChunkStore& store, const Scope* scope) : store_(store), scope_(scope) {}

  void add(PendingWrite& write) {
    const auto source = [&write] { return write.source; };
    split_by_chunk(
        store_.array, Selection(write.transform, write.source.strides),
        [&](std::string key, const Indices& cell, Selection piece) {
          Value& value = values_[std::move(key)];
          value.changes[cell].push_back({std::move(piece), source});
          if (value.writes.empty() || value.writes.back() != &write) value.writes.push_back(&write);
          ++pieces_;
        },
        [&] {
          if (pieces_ >= planned_chunks) flush();
          return !write.commit.state()->done();
        });
  }

  void flush() {
    std::vector<const std::pair<const std::string, Value>*> values;
    std::vector<std::string> keys;
    for (const auto& value : values_) {
      values.push_back(&value);
      keys.push_back(store_.folder.path + value.first);
    }
    blocking_for(values.size(), threads(), [&](std::size_t i) {
      const auto& [key, value] = *values[spread(i, values.size())];
      write_value(key, value);
    });
    if (shares_sync()) store_.folder.store->sync(keys);
    values_.clear();
    pieces_ = 0;
  }

 private:
  struct Value {
    ValueChanges changes;
    std::vector<PendingWrite*> writes;
  };

  bool shares_sync() const { return values_.size() > 1; }

  int threads() const {
    const double most = store_.folder.store->write_concurrency();
    // The values that one batch is writing at the same time hold about this much.
    const auto budget = static_cast<double>(default_read_ahead_bytes());
    return static_cast<int>(std::clamp(budget / store_.value_bytes(), 1.0, most));
  }

  // Neighbouring keys share a folder, whose lock their writers would queue for.
  static std::size_t spread(std::size_t i, std::size_t count) {
    constexpr std::size_t lanes = 16;
    const std::size_t lane_size = count / lanes;
    return i < lanes * lane_size ? i % lanes * lane_size + i / lanes : i;
  }

  void write_value(const std::string& key, const Value& value) {
    const auto is_wanted = [&] {
      const std::lock_guard lock(error_mutex_);
      // Each further value of a failed write could take a whole deadline to fail too.
      return std::ranges::any_of(value.writes, [&](PendingWrite* write) {
        return !write->commit.state()->done() && !(write->error && store_.is_remote);
      });
    };
    try {
      naming_chunk(store_, key, [&] {
        int unknown = 0;
        for (int attempt = 0; is_wanted() && !try_value(key, value.changes, unknown);) {
          back_off(++attempt);
        }
      });
    } catch (...) {
      const std::exception_ptr error = capture_error();
      const std::lock_guard lock(error_mutex_);
      for (PendingWrite* write : value.writes) {
        if (!write->error) write->error = error;
      }
    }
    if (store_.cache) store_.cache->forget(store_.folder.cache_url(key));
  }

  // Reads, merges and replaces one value. False if another writer has come between.
  bool try_value(const std::string& key, const ValueChanges& changes, int& unknown) const {
    WriteOptions options;
    const auto use_committed = [&](const auto& use) {
      const StorePtr view = scope_ != nullptr ? scope_->committed_view() : nullptr;
      return view ? use(store_.through(view)) : use(store_);
    };
    try {
      std::vector<Suffix> suffixes{0};
      if (store_.array.may_have_suffix) {
        suffixes =
            use_committed([&](const ChunkStore& seen) { return seen.suffixes_to_write(key); });
      }
      const auto open_old = [&] {
        ChunkStore::Value old =
            use_committed([&](const ChunkStore& seen) { return seen.open_with(key, suffixes[0]); });
        options.if_equal = generation_of(old.object.get());
        return old;
      };
      const NewValue value = pack_chunk(merge_value(store_, changes, open_old, false), suffixes[0]);
      Store& store = *store_.folder.store;
      const auto name = [&](Suffix suffix) {
        return store_.folder.path + key + chunk_suffixes[suffix];
      };
      // A twin would show again if the chunk were removed, and other readers may prefer it.
      const auto twins = std::span(suffixes).subspan(1);
      options.sync_later = twins.empty() && shares_sync();
      if (value && !store.write(name(suffixes[0]), *value, options)) return false;
      for (const Suffix twin : twins) store.remove(name(twin), {});
      return value || store.remove(name(suffixes[0]), options);
    } catch (const VersionGoneError&) {
      return false;
    } catch (const UnknownOutcomeError&) {
      if (++unknown >= most_unknown_outcomes) throw;
      return false;
    }
  }

  const ChunkStore& store_;
  const Scope* scope_;
  std::map<std::string, Value> values_;
  std::size_t pieces_ = 0;
  std::mutex error_mutex_;
};

}  // namespace

void write_chunks(const ChunkStore& store, const Scope* scope, std::span<PendingWrite> writes) {
  BatchWriter batch(store, scope);
  for (PendingWrite& write : writes) batch.add(write);
  batch.flush();
}

}  // namespace einkorn::arrays
