// A store with a prefix for its keys, from which no key can lead out. Calls block. They see whole
// commits, and go through the transaction if there is one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/kvstore/change_order.h"
#include "einkorn/kvstore/chunk_cache.h"
#include "einkorn/store/open/context.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/open/url.h"
#include "einkorn/store/transaction/transaction.h"

namespace einkorn::arrays {

struct KvStore {
  // `context` may be null.
  static KvStore open(const Json& spec, ContextPtr context);

  Json spec() const;
  // The store's own key. Throws if it would have a name such as "..".
  std::string full_key(std::string_view key) const;
  std::string describe(std::string_view key) const {
    return store->describe(path + std::string(key));
  }
  // The same store under `folder`, with a "/" after it.
  KvStore subfolder(std::string_view folder) const;
  // The same, for a name that must lead to a folder below this one.
  KvStore member_folder(const std::string& name) const;

  // For a change to one key or, without one, to any. The stores of a context are one handle.
  Claim claim(std::optional<std::string_view> key) const;

  KvStore with_transaction(TransactionPtr other) const;

  // Null if the key has no value.
  ObjectPtr open_value(std::string_view key, Content content = Content::metadata) const;
  // The number of the first key that has a value. A bucket refuses a missing key to a reader who
  // may not list it, so a refusal is thrown only if no key has one.
  std::optional<std::size_t> find_first(const std::vector<std::string_view>& keys) const;
  // With no value, removes the key. Returns the new generation, or nothing if the condition failed.
  // A transaction keeps the value, and checks the condition at its commit.
  std::optional<Generation> write_value(std::string_view key, const std::optional<Buffer>& value,
                                        const std::optional<Generation>& if_equal) const;
  void remove(std::span<const std::string> keys) const;

  std::vector<std::string> list_prefix(const std::string& prefix, Listing listing) const;
  // Keys in [begin, end), sorted. An empty `end` is no limit.
  std::vector<std::string> list(const std::string& begin, const std::string& end) const;
  void delete_range(const std::string& begin, const std::string& end) const;
  void copy_range(const KvStore& target, const std::string& begin, const std::string& end) const;
  // Call this after changing a key by other means than an array.
  void forget_cached(std::string_view prefix) const;
  std::string cache_url(std::string_view key) const;
  // Tells whether two folders are one, or one lies in the other, however they were reached.
  std::string location() const;

  // Makes a change to part of a value, again if another writer comes first. A transaction holds it.
  void edit_value(std::string_view key, const std::shared_ptr<Edit>& edit) const;

  // Null if the key has no value. Throws a CorruptDataError if it is no JSON object.
  Json read_json(std::string_view key) const;
  // Calls `change` on the document, which may be null, and stores the result unless it is the same.
  // Starts again if someone else has written meanwhile. Returns the result.
  Json update_json(std::string_view key, const std::function<void(Json&)>& change) const;

  StorePtr store;
  std::string path;
  ContextPtr context;
  struct Place {
    Json spec;                     // Without the path and the context.
    std::string identity;          // Tells the store from the others that share a cache.
    std::string working_folder{};  // What was put before a relative path.
  };
  std::shared_ptr<const Place> place = nullptr;  // Null if no spec names the store.
  TransactionPtr transaction = nullptr;
};

// Calls `read`, and again if a remote value was replaced between two of its requests.
template <typename Read>
auto until_not_replaced(Read read) {
  constexpr int most_attempts = 32;
  for (int attempt = 1;; ++attempt) {
    try {
      return read();
    } catch (const VersionGoneError&) {
      if (attempt == most_attempts) throw;
    }
  }
}

}  // namespace einkorn::arrays
