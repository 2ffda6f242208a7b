// What a transaction has read and means to write, and the values as it sees them. Any thread may
// use it.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/transaction/spill.h"

namespace einkorn {

struct TransactionOptions {
  // Refuse changes that cannot all be made in one step.
  bool atomic = false;
  // Fail, and write nothing, if anything that was read has changed by the commit.
  bool repeatable_read = false;
  // What is held past this goes to a temporary file.
  std::size_t memory_bytes = std::size_t{256} << 20;
};

// A change to part of a value. It is made again if another writer changes the value first.
class Edit {
 public:
  virtual ~Edit() = default;
  virtual NewValue apply(const OldValue& old) const = 0;
  // Takes in the edit that comes next, if the two can be made as one.
  virtual bool absorb(const Edit& /*next*/) { return false; }
  virtual std::shared_ptr<Edit> copy() const = 0;
};
using EditPtr = std::shared_ptr<const Edit>;

// A key that is written, and the folder whose readers must see the commit whole.
struct Destination {
  Location location;
  std::string folder;
  // If null, `folder` is an array's. Otherwise this finds the array that the key is in, if any.
  bool (*holds_array)(const Store& store, const std::string& folder) = nullptr;
};

// Metadata does not count among the objects that an atomic transaction touches in a bucket.
enum class Content : std::uint8_t { data, metadata };

struct CommitPlan {
  std::vector<Change> changes;
  std::vector<Condition> conditions;
};

class HeldChanges {
 public:
  explicit HeldChanges(const TransactionOptions& options)
      : options_(options), spill_(options.memory_bytes) {}

  // `source` is the location's committed view. Throws a StaleReadError if reads must be repeatable
  // and the value has changed. With `without`, the key's last edit is left out if that is it.
  ObjectPtr open(const Location& location, const Store& source, Content content,
                 const Edit* without = nullptr);
  // A key that an edit will turn out to remove is listed.
  std::vector<std::string> list(const Location& prefix, Listing listing);
  EditPtr last_edit(const Location& location) const;
  // Whether the keys under the prefix can be read straight from the store.
  bool passes_through(const Location& prefix) const;

  // These throw an UnsupportedError if the transaction is atomic and could not be any longer.
  // Returns the generation that reads in the transaction will give. A condition is checked, and
  // fails, at the commit.
  Generation put(const Destination& destination, const std::optional<Buffer>& value,
                 const std::optional<Generation>& if_equal);
  // The same for a value that stays readable where it is. Null removes the key.
  Generation put_object(const Destination& destination, const ObjectPtr& value,
                        const std::optional<Generation>& if_equal);
  void edit(const Destination& destination, std::shared_ptr<Edit> edit);
  // Also those that others add before the commit.
  void remove_prefix(const Destination& prefix);
  Spill& spill() { return spill_; }

  // These are for the end, when nobody changes it any more.
  CommitPlan plan();
  std::vector<Condition> conditions(bool with_written) const;
  void clear();

  // Whether a read has found that an earlier one is out of date.
  bool is_stale() const { return stale_; }

 private:
  struct Held {
    Destination destination;
    std::vector<std::shared_ptr<Edit>> edits = {};
    std::optional<Generation> required = std::nullopt;
    Generation generation = {};  // As reads in the transaction give it.
    bool is_data = false;
  };
  struct HeldListing {
    Location prefix;
    Listing listing;
    std::vector<std::string> keys;
  };

  Held& hold(const Location& location);
  Held& hold_to_write(const Destination& destination);
  void touch_data(Held& held);
  void require(Held& held, const Generation& generation);
  bool is_removed(const std::string& name) const;

  TransactionOptions options_;
  Spill spill_;
  mutable std::mutex mutex_;
  // By a name that is the same for every store object that has the key.
  std::map<std::string, Held> held_;
  std::map<std::string, Destination> removed_prefixes_;
  std::vector<HeldListing> listings_;
  std::optional<Location> first_data_;
  std::optional<std::string> failed_condition_;
  std::uint64_t versions_ = 0;
  std::atomic<bool> stale_{false};
};

}  // namespace einkorn
