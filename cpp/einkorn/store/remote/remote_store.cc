#include "einkorn/store/remote/remote_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "einkorn/base/text.h"
#include "einkorn/store/remote/remote_object.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

// Metadata comes in one response, so that no writer can replace it midway.
constexpr std::uint64_t unhinted_bytes = 16 << 20;

}  // namespace

// More than the requests in flight, so that some encode while others wait.
int RemoteStore::write_concurrency() const {
  return std::min(2 * service_->policy().most_requests, 256);
}

ObjectPtr RemoteStore::open(const std::string& key) const {
  return await(start_open(key, {ReadHint::Part::whole, unhinted_bytes}));
}

Future<ObjectPtr> RemoteStore::start_open(const std::string& key, const ReadHint& hint) const {
  try {
    return open_remote_object(share(), key, hint);
  } catch (const Error&) {
    return Future<ObjectPtr>::run([]() -> ObjectPtr { throw; });
  }
}

void RemoteStore::remove_prefix(const std::string& prefix) {
  const std::vector<std::string> keys = list(prefix, Listing::deep);
  awaiting_for(keys.size(), write_concurrency(), [&](std::size_t i) { remove(keys[i], {}); });
}

bool RemoteStore::has_generation(const std::string& key, const Generation& generation) const {
  const ObjectPtr object = await(start_open(key, {}));
  return generation == (object ? object->generation() : Generation());
}

void RemoteStore::check_bucket_key(const std::string& key) const {
  if (key.empty() || key.size() > 1024 || !is_utf8(key)) {
    throw InvalidArgumentError(
        fmt::format("{} is not a valid key in {}: it must be from 1 to 1,024 bytes of UTF-8",
                    quote(key), describe("")));
  }
}

void RemoteStore::refuse_unknown_outcome(const std::string& key) const {
  throw UnknownOutcomeError(
      fmt::format("the reply to a change of {} was lost, and another writer has changed it since",
                  describe(key)));
}

void check_bucket_name(std::string_view bucket) {
  if (bucket.size() < 3 || bucket.size() > 255 || percent_encode(bucket) != bucket ||
      bucket.starts_with('.')) {
    // What comes before an "@" may be a password.
    throw InvalidArgumentError(fmt::format("{} is not a valid name for a bucket",
                                           quote(bucket.substr(bucket.rfind('@') + 1))));
  }
}

std::vector<std::string> list_pages(const std::function<ListPage(const std::string&)>& fetch) {
  std::vector<std::string> keys;
  std::set<std::string> tokens;
  std::string token;
  do {
    if (!tokens.insert(token).second) throw IoError("the server's listing goes in a circle");
    ListPage page = fetch(token);
    keys.insert(keys.end(), std::move_iterator(page.keys.begin()),
                std::move_iterator(page.keys.end()));
    token = std::move(page.next_token);
  } while (!token.empty());
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace einkorn::network
