// What the stores behind HTTP share: reading by ranges, each of one version.
#pragma once

#include <memory>

#include "einkorn/store/network/service.h"
#include "einkorn/store/store.h"

namespace einkorn::network {

class RemoteStore : public Store {
 public:
  explicit RemoteStore(ServicePtr service) : service_(std::move(service)) {}

  bool is_remote() const override { return true; }
  int write_concurrency() const override;
  ObjectPtr open(const std::string& key) const override;
  Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const override;
  void remove_prefix(const std::string& prefix) override;

  std::shared_ptr<const RemoteStore> share() const {
    return std::static_pointer_cast<const RemoteStore>(shared_from_this());
  }
  const Service& service() const { return *service_; }

  // A GET of the key's value. With `generation` it is for that version, or if `matches` is false,
  // for any other.
  virtual Request read_request(const std::string& key, const Generation& generation,
                               bool matches) const = 0;
  // Whether the response says that the key has no value, and not that anything else is missing.
  virtual bool says_absent(const Response& response) const = 0;
  // Empty if the response does not name the version of its bytes.
  virtual Generation generation_of(const Response& response) const = 0;
  // Throws a PassingError if a whole value is not as the response says it should be.
  virtual void verify(const Response& /*response*/) const {}

 protected:
  // Whether the key has this generation now.
  bool has_generation(const std::string& key, const Generation& generation) const;
  // Throws an InvalidArgumentError unless it is from 1 to 1,024 bytes of UTF-8.
  void check_bucket_key(const std::string& key) const;
  [[noreturn]] void refuse_unknown_outcome(const std::string& key) const;

 private:
  ServicePtr service_;
};

// Throws an InvalidArgumentError if no service allows the name.
void check_bucket_name(std::string_view bucket);

// One page of a listing.
struct ListPage {
  std::vector<std::string> keys;
  std::string next_token;  // Empty on the last.
};
// The keys of all pages, sorted. `fetch` takes a page's token, which is empty for the first.
std::vector<std::string> list_pages(const std::function<ListPage(const std::string&)>& fetch);

}  // namespace einkorn::network
