#include "einkorn/store/atomic_store.h"

#include <map>
#include <set>

namespace einkorn {
namespace {

constexpr int unhindered_reads = 2;

class ReadView final : public Store {
 public:
  using Open = std::function<ObjectPtr(const std::string&)>;
  using List = std::function<std::vector<std::string>(const std::string&, Listing)>;

  ReadView(StorePtr base, Open open, List list)
      : base_(std::move(base)), open_(std::move(open)), list_(std::move(list)) {}

  std::string describe(std::string_view key) const override { return base_->describe(key); }
  bool may_block() const override { return base_->may_block(); }
  int write_concurrency() const override { return base_->write_concurrency(); }
  bool removes_conditionally() const override { return base_->removes_conditionally(); }
  bool is_local() const override { return base_->is_local(); }
  const void* memory_identity() const override { return base_->memory_identity(); }
  bool is_read_only() const override { return true; }

  ObjectPtr open(const std::string& key) const override { return open_(key); }
  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    return list_ ? list_(prefix, listing) : base_->list(prefix, listing);
  }

 private:
  StorePtr base_;
  Open open_;
  List list_;
};

class RenamedObject final : public Object {
 public:
  RenamedObject(ObjectPtr value, Generation generation)
      : value_(std::move(value)), generation_(std::move(generation)) {}

  std::uint64_t size() const override { return value_->size(); }
  Generation generation() const override { return generation_; }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    return value_->read_some(offset, out);
  }
  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    return value_->read(offset, count);
  }

 private:
  ObjectPtr value_;
  Generation generation_;
};

std::string joint_stamp(std::span<const ScopePtr> scopes) {
  std::string stamps;
  for (const ScopePtr& scope : scopes) stamps += scope->stamp() + '/';
  return stamps;
}

std::vector<std::shared_ptr<void>> hold_all(std::span<const ScopePtr> scopes) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, ScopePtr> ranked;
  for (const ScopePtr& scope : scopes) ranked.emplace(scope->rank(), scope);
  std::vector<std::shared_ptr<void>> holds;
  for (const auto& [rank, scope] : ranked) {
    holds.push_back(scope->hold());
    // The commit that is under way here may need the next scope to finish.
    scope->committed_view();
  }
  return holds;
}

}  // namespace

CommitGroup commit_group_of(const Location& location) {
  const Store& store = *location.store;
  const auto* atomic = dynamic_cast<const AtomicStore*>(&store);
  return {typeid(store), atomic != nullptr ? atomic->commit_identity() : ""};
}

ScopePtr scope_of(const StorePtr& store, const std::string& folder) {
  auto* atomic = dynamic_cast<AtomicStore*>(store.get());
  return atomic != nullptr ? atomic->scope(folder) : nullptr;
}

StorePtr committed_view(const Location& location) {
  auto* atomic = dynamic_cast<AtomicStore*>(location.store.get());
  return atomic != nullptr ? atomic->committed_view(location.key) : location.store;
}

std::vector<std::string> list_committed(const Location& prefix, Listing listing) {
  auto* atomic = dynamic_cast<AtomicStore*>(prefix.store.get());
  return atomic != nullptr ? atomic->list_committed(prefix.key, listing)
                           : prefix.store->list(prefix.key, listing);
}

void read_isolated(std::span<const ScopePtr> scopes, const std::function<void()>& read) {
  for (int attempt = 0;; ++attempt) {
    std::vector<std::shared_ptr<void>> holds;
    if (attempt >= unhindered_reads) holds = hold_all(scopes);
    for (const ScopePtr& scope : scopes) scope->committed_view();
    const std::string before = joint_stamp(scopes);
    try {
      read();
    } catch (const Error&) {
      if (joint_stamp(scopes) == before) throw;
      continue;
    }
    if (joint_stamp(scopes) == before) return;
  }
}

StorePtr make_read_view(StorePtr base, ReadView::Open open, ReadView::List list) {
  return std::make_shared<ReadView>(std::move(base), std::move(open), std::move(list));
}

ObjectPtr with_generation(ObjectPtr value, Generation generation) {
  return std::make_shared<RenamedObject>(std::move(value), std::move(generation));
}

void add_to_listing(std::vector<std::string>& keys, std::string_view key, std::string_view prefix,
                    Listing listing) {
  const std::size_t slash = key.find('/', prefix.size());
  if (listing == Listing::shallow && slash != key.npos) key = key.substr(0, slash + 1);
  if (keys.empty() || keys.back() != key) keys.emplace_back(key);
}

void amend_listing(std::vector<std::string>& keys, const std::string& prefix, Listing listing,
                   std::span<const std::pair<std::string, bool>> present) {
  if (present.empty()) return;
  std::set<std::string> amended(keys.begin(), keys.end());
  for (const auto& [key, has_value] : present) {
    if (!key.starts_with(prefix)) continue;
    const std::size_t slash =
        listing == Listing::shallow ? key.find('/', prefix.size()) : std::string::npos;
    if (has_value) {
      amended.insert(slash == std::string::npos ? key : key.substr(0, slash + 1));
    } else {
      amended.erase(key);
    }
  }
  keys.assign(amended.begin(), amended.end());
}

}  // namespace einkorn
