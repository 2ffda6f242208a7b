// Keys in two folders of a model disk, and one commit that replaces, adds and removes some.
#pragma once

#include <doctest/doctest.h>

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/drivers/file_store.h"
#include "store/journal/model_disk.h"

namespace einkorn {

using Contents = std::map<std::string, std::string>;

// Which folders have journals.
enum class Journals : std::uint8_t { two_arrays, one_array, outside_arrays };

struct Ledger {
  static inline const Contents before{
      {"a/c/0", "old a0"}, {"a/c/1", "old a1"}, {"b/0", "old b0"}, {"b/1", "same"}};
  static inline const Contents after{
      {"a/c/0", "new a0"}, {"a/d/0", "new d0"}, {"b/0", "newer b0"}, {"b/1", "same"}};
  static inline const std::vector<std::string> keys{"a/c/0", "a/c/1", "a/d/0", "b/0", "b/1"};

  // One process's handles on the folders.
  struct Process {
    std::string root;
    Journals journals;
    StorePtr store;
    std::vector<ScopePtr> scopes = {};

    std::string folder_for(const std::string& key) const {
      return root + (journals == Journals::two_arrays ? key.substr(0, 2) : "");
    }

    void commit(const Contents& wanted) const {
      std::vector<Change> changes;
      for (const std::string& key : std::span(keys).first(4)) {
        NewValue value;
        if (wanted.contains(key)) value = {Buffer::copy_of(wanted.at(key))};
        changes.push_back({{store, root + key},
                           folder_for(key),
                           journals != Journals::outside_arrays,
                           [value](const OldValue&) { return value; }});
      }
      dynamic_cast<AtomicStore&>(*store).commit(changes, {});
    }

    void read_key(const std::string& key, Contents& contents) const {
      StorePtr view = scopes.empty() ? committed_view({store, root + key})
                                     : scopes[key[0] - 'a']->committed_view();
      if (const ObjectPtr value = (view ? view : store)->open(root + key)) {
        contents[key] = value->read(0, value->size()).view();
      }
    }

    // Key by key, as separate reads are made.
    Contents read(bool backwards = false) const {
      Contents contents;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        read_key(keys[backwards ? keys.size() - 1 - i : i], contents);
      }
      return contents;
    }
  };

  explicit Ledger(Journals kind = Journals::two_arrays) : journals(kind) {
    for (const auto& [key, value] : before) disk.put(key, value);
  }

  Process start(FileStoreOptions options = {}) const {
    Process process{disk.root(), journals, make_file_store(options)};
    for (const char* folder : {"a/", "b/"}) {
      if (journals == Journals::outside_arrays) break;
      process.scopes.push_back(scope_of(process.store, process.folder_for(folder)));
    }
    return process;
  }

  bool crash_commit(int step, FileStoreOptions options = {}) {
    return disk.crash_at(step, [&] { start(options).commit(after); });
  }

  // What a library that knows no journal finds.
  Contents plain() const {
    Contents contents = disk.files();
    std::erase_if(contents, [](const auto& file) { return file.first.ends_with(lock_suffix); });
    return contents;
  }

  // The files that are neither keys nor the lasting parts of a journal.
  std::vector<std::string> leftovers() const {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : disk.files()) {
      if (name.ends_with(lock_suffix) && !name.ends_with("/counter.__lock") &&
          !name.ends_with("/gate.__lock")) {
        names.push_back(name);
      }
    }
    return names;
  }

  // The path of the one file whose name ends so, or nothing.
  std::string find(std::string_view folder, std::string_view ending) const {
    for (const auto& [name, bytes] : disk.files()) {
      if (name.starts_with(folder) && name.ends_with(ending)) return name;
    }
    return "";
  }

  Journals journals;
  ModelDisk disk;
};

// Calls `test` on a ledger whose commit has crashed just after its decision.
inline void with_decided_commit(const std::function<void(Ledger&)>& test) {
  for (int step = 0;; ++step) {
    Ledger ledger;
    REQUIRE(ledger.crash_commit(step));
    if (!ledger.find("", "committed.__lock").empty()) return test(ledger);
  }
}

}  // namespace einkorn
