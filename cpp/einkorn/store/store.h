// A map from keys to byte strings, each replaced whole and at once: files, memory, a bucket.
//
// Any thread may call a store, also after a fork. Calls block. Only a real "no such value" is an
// absence; every other failure is thrown, and names the key.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"
#include "einkorn/base/future.h"

namespace einkorn {

// Tells the versions of one key's value apart. The empty generation is that of "no value".
using Generation = std::string;

// The version that an object stands for is no longer stored. Open the key again.
class VersionGoneError : public ConflictError {
 public:
  using ConflictError::ConflictError;
};

// One version of a value. It gives that version's bytes, whatever is written to the key later.
// Where the store cannot keep an old version, a read throws a VersionGoneError.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::uint64_t size() const = 0;
  virtual Generation generation() const = 0;
  // Returns the number of bytes read, which falls short only at the end of the value.
  virtual std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const = 0;

  // These throw a CorruptDataError if the value ends first.
  void read_into(std::uint64_t offset, std::span<std::uint8_t> out) const;
  // The result may share the store's memory, and must not be changed.
  virtual Buffer read(std::uint64_t offset, std::uint64_t count) const;
  // The same. A remote store does not wait for the bytes, and drops the request if it is cancelled.
  virtual Future<Buffer> start_read(std::uint64_t offset, std::uint64_t count) const;
};
using ObjectPtr = std::shared_ptr<const Object>;

// The bytes of a value that will be read first. A remote store fetches them as it opens the value.
struct ReadHint {
  enum class Part : std::uint8_t {
    range,  // `size` bytes from `offset`.
    end,    // The last `size` bytes.
    whole,  // All of it, unless it has more than `size` bytes.
  };

  Part part = Part::range;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  // A guess at the size of the whole, for the bound on bytes in flight.
  std::uint64_t expected_size = 0;
  // Nothing is wanted of this version.
  Generation unless{};
};

// A value too large to hold, written piece by piece by one thread at a time. Nothing appears under
// the key until commit(), and dropping it before then leaves nothing behind.
class Upload {
 public:
  virtual ~Upload() = default;
  // Says that exactly so many bytes will come, which lets a disk take them faster. Call it first.
  virtual void expect(std::uint64_t /*size*/) {}
  virtual void append(std::string_view bytes) = 0;
  // Does most of the work of commit(), and lets go of most memory. Append nothing afterwards.
  virtual void stage() {}
  // Returns once the value is durable.
  virtual void commit() = 0;
};

// New values under a folder that only its maker's hosts write to, each key once, and that nobody
// reads before sync() has returned. So a value may be left in part by a kill. Any thread may write.
class PrivateFolder {
 public:
  virtual ~PrivateFolder() = default;
  // How many writes at once keep the store busy.
  virtual int write_concurrency() const = 0;
  // The key is relative to the folder.
  virtual void write(const std::string& key, const Buffer& value) = 0;
  // Returns once all are durable.
  virtual void sync() = 0;
};

struct WriteOptions {
  // Write only if this is still the key's generation.
  std::optional<Generation> if_equal;
  // The change is whole and visible at once, but may be lost with the power until Store::sync has
  // been called for its key. Many changes can so share one wait.
  bool sync_later = false;
};

enum class Listing : std::uint8_t {
  // Every key.
  deep,
  // Keys with no further "/", and for the others each folder once, with its "/".
  shallow,
};

// A store is always owned by a StorePtr.
class Store : public std::enable_shared_from_this<Store> {
 public:
  virtual ~Store() = default;

  // The key as a message names it.
  virtual std::string describe(std::string_view key) const = 0;
  // Whether a call may wait for a device or a network.
  virtual bool may_block() const { return true; }
  // How many writes at once keep it busy.
  virtual int write_concurrency() const { return 8; }
  // Whether remove() checks its condition and removes in one step.
  virtual bool removes_conditionally() const { return true; }
  // Call this before a change that is safe only if its condition is checked as it is made. Throws
  // an UnsupportedError if the server would not, for a key that has a value or for one that has
  // none.
  virtual void require_conditions(const std::string& /*key*/, bool /*has_value*/) const {}
  // Whether each call takes a round trip, so that reads should be merged and started ahead.
  virtual bool is_remote() const { return false; }
  // Whether its keys are paths on this machine.
  virtual bool is_local() const { return false; }
  // The same for a key however its store was opened, as far as that is known: a path or a URL.
  virtual std::string location(std::string_view key) const {
    return is_local() ? std::string(key) : describe(key);
  }
  // If its values are in this process's memory: what tells it from the other stores there.
  virtual const void* memory_identity() const { return nullptr; }
  // Such a store defines none of the changes below, which then throw an UnsupportedError.
  virtual bool is_read_only() const { return false; }

  // Null if the key has no value.
  virtual ObjectPtr open(const std::string& key) const = 0;
  // The same. A remote store does not wait for the answer.
  virtual Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const;
  // The keys that begin with `prefix`, whole and sorted. By default, an UnsupportedError.
  virtual std::vector<std::string> list(const std::string& prefix, Listing listing) const;

  // Stores the parts, joined. These return the new generation, or nothing if the condition failed.
  // They throw an UnknownOutcomeError if a reply was lost and another write has come since.
  virtual std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                          const WriteOptions& options);
  virtual std::optional<Generation> remove(const std::string& key, const WriteOptions& options);
  // Only a store that heeds `sync_later` has anything to do here.
  virtual void sync(std::span<const std::string> /*keys*/) {}

  // Removes every key that begins with `prefix`, not atomically.
  virtual void remove_prefix(const std::string& prefix);
  // Unless a store does better, the pieces are kept in memory and written together.
  virtual std::unique_ptr<Upload> begin_upload(const std::string& key);
  // `folder` ends in "/". Unless a store does better, these are plain writes.
  virtual std::unique_ptr<PrivateFolder> begin_private(const std::string& folder);

 protected:
  [[noreturn]] void refuse_change(const std::string& key) const;
};
using StorePtr = std::shared_ptr<Store>;

struct Location {
  std::string describe() const { return store->describe(key); }

  StorePtr store;
  std::string key;
};

}  // namespace einkorn
