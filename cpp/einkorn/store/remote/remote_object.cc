#include "einkorn/store/remote/remote_object.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "einkorn/base/fork.h"
#include "einkorn/base/lru_cache.h"
#include "einkorn/store/network/content_encoding.h"
#include "einkorn/store/network/locks.h"
#include "einkorn/store/read_plan.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

using RemoteStorePtr = std::shared_ptr<const RemoteStore>;

// The most that is received where a server sends a whole value in place of a range.
constexpr std::uint64_t most_unasked_bytes = std::uint64_t{1} << 30;
// Up to this size, a value whose server names no version is fetched in one piece.
constexpr std::uint64_t most_unversioned_bytes = 64 << 20;
constexpr std::uint64_t parallel_part_bytes = 8 << 20;

// How the responses for one version are known to be so.
enum class Proof : std::uint8_t { generation, content, date_and_size };

// What one successful response says.
struct Reply {
  bool is_whole() const { return bytes.size() == size; }

  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  Buffer bytes;
  Proof proof = Proof::generation;
  std::string version;
  std::string redirected_to;
};

// "bytes 0-9/100". The range may be missing if the size is 0.
void read_content_range(const Response& response, Reply& reply) {
  const std::string_view text = response.header("content-range");
  const std::size_t slash = text.find('/');
  const std::size_t dash = text.find('-');
  const auto size = parse_count(text.substr(slash + 1));
  if (size == 0 && reply.bytes.empty()) return;
  if (!size || !text.starts_with("bytes ") || dash > slash) {
    throw PassingError("its Content-Range is missing or malformed");
  }
  const auto first = parse_count(text.substr(6, dash - 6));
  const auto last = parse_count(text.substr(dash + 1, slash - dash - 1));
  if (!first || !last || *first > *last || *last >= *size ||
      *last - *first + 1 != reply.bytes.size()) {
    throw PassingError("its body does not match its Content-Range");
  }
  reply.size = *size;
  reply.offset = *first;
}

std::string date_and_size_of(const Response& response, std::uint64_t size) {
  return fmt::format("{} {} {}", response.header("etag"), response.header("last-modified"), size);
}

std::string content_of(const Buffer& bytes) {
  return fmt::format("{:x} {}", std::hash<std::string_view>()(bytes.view()), bytes.size());
}

Reply read_reply(const RemoteStore& store, const Request& request, const Response& response) {
  Reply reply;
  reply.bytes = response.body;
  reply.redirected_to = response.redirected_to;
  reply.version = store.generation_of(response);
  if (response.too_large) {
    const auto length = parse_count(response.header("content-length"));
    if (response.status != 200 || !length || is_compressed(response)) {
      throw LimitExceededError(
          fmt::format("the response is past the limit of {} bytes", request.most_bytes));
    }
    reply.size = *length;
  } else if (response.status == 206) {
    read_content_range(response, reply);
  } else {
    reply.size = reply.bytes.size();
  }
  if (reply.is_whole() && !is_compressed(response)) store.verify(response);
  if (reply.version.empty()) {
    reply.proof = reply.is_whole() ? Proof::content : Proof::date_and_size;
    reply.version =
        reply.is_whole() ? content_of(reply.bytes) : date_and_size_of(response, reply.size);
  }
  return reply;
}

bool asks_for_range(const Request& request) {
  return !find_field(request.headers, "range").empty();
}

SendAgain ask_for_whole(Request& request, std::uint64_t most_bytes = most_unasked_bytes) {
  set_field(request.headers, "range", "");
  request.decodes = true;
  request.most_bytes = most_bytes;
  return {};
}

void ask_for_range(Request& request, const std::string& range, std::uint64_t size) {
  set_field(request.headers, "range", "bytes=" + range);
  request.expected_bytes = size;
  request.most_bytes = std::max(size, most_unasked_bytes);
}

void ask_for_range(Request& request, std::uint64_t offset, std::uint64_t size) {
  ask_for_range(request, fmt::format("{}-{}", offset, offset + size - 1), size);
}

// Whole values that came in place of a range, by object. Objects may be many and long-lived.
LruCache<std::uint64_t, Buffer>& unasked_values() {
  return made_once([] { return new LruCache<std::uint64_t, Buffer>(most_unasked_bytes); });
}

class RemoteObject final : public Object, public std::enable_shared_from_this<RemoteObject> {
 public:
  RemoteObject(RemoteStorePtr store, std::string key, Reply first, std::uint64_t asked_bytes,
               bool has_ranges)
      : store_(std::move(store)),
        key_(std::move(key)),
        first_(std::move(first)),
        has_ranges_(has_ranges && first_.proof != Proof::content),
        shortcut_(first_.redirected_to) {
    static std::atomic<std::uint64_t> objects{0};
    id_ = objects++;
    if (first_.is_whole() && first_.size > asked_bytes) keep_whole(std::exchange(first_.bytes, {}));
  }
  RemoteObject(const RemoteObject&) = delete;
  RemoteObject& operator=(const RemoteObject&) = delete;
  ~RemoteObject() override {
    if (has_whole_) unasked_values().erase(id_, id_ + 1);
  }

  std::uint64_t size() const override { return first_.size; }

  // A date and a size are too little to vouch for a cached copy.
  Generation generation() const override {
    return first_.proof == Proof::date_and_size ? fmt::format("{} {}", first_.version, id_)
                                                : first_.version;
  }

  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size() || out.empty()) return 0;
    const std::uint64_t count = std::min<std::uint64_t>(out.size(), size() - offset);
    if (is_one_request(offset, count)) {
      std::memcpy(out.data(), await(start_read(offset, count)).data(), count);
      return count;
    }
    std::vector<Extent> parts;
    for (std::uint64_t at = 0; at < count; at += parallel_part_bytes) {
      parts.push_back({offset + at, std::min(parallel_part_bytes, count - at)});
    }
    ReadPlan plan;
    return plan.add(shared_from_this(), std::move(parts))->read_some(offset, out);
  }

  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    return contains(offset, count) && is_one_request(offset, count)
               ? await(start_read(offset, count))
               : Object::read(offset, count);
  }

  Future<Buffer> start_read(std::uint64_t offset, std::uint64_t count) const override {
    if (!contains(offset, count)) return Object::start_read(offset, count);
    if (const std::optional<Buffer> bytes = held(offset, count)) {
      return Future<Buffer>::run([&] { return *bytes; });
    }
    const bool is_named = first_.proof == Proof::generation;
    Request request = store_->read_request(key_, is_named ? first_.version : "", true);
    ask_for_range(request, offset, count);
    if (!first_.redirected_to.empty()) {
      const auto lock = lock_shared_state();
      request.shortcut = shortcut_;
    }
    if (!has_ranges_) {
      ask_for_whole(request);
      request.expected_bytes = std::min(size(), most_unasked_bytes);
    }
    return store_->service().start<Buffer>(
        std::move(request),
        [self = shared_from_this(), offset, count](Request& sent, const Response& response) {
          return self->interpret(sent, response, offset, count);
        });
  }

 private:
  bool contains(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }

  bool is_one_request(std::uint64_t offset, std::uint64_t count) const {
    return count <= 2 * parallel_part_bytes || !has_ranges_ || held(offset, count);
  }

  std::optional<Buffer> held(std::uint64_t offset, std::uint64_t count) const {
    if (count == 0) return Buffer::allocate(0);
    if (offset >= first_.offset && offset + count <= first_.offset + first_.bytes.size()) {
      return first_.bytes.slice(offset - first_.offset, count);
    }
    const auto whole = has_whole_ ? unasked_values().find(id_) : nullptr;
    return whole ? std::optional(whole->slice(offset, count)) : std::nullopt;
  }

  void keep_whole(const Buffer& bytes) const {
    unasked_values().insert(id_, std::make_shared<Buffer>(bytes), bytes.size());
    has_whole_ = true;
  }

  [[noreturn]] void refuse_other_version() const {
    throw VersionGoneError(
        fmt::format("{} was replaced or removed while it was being read", store_->describe(key_)));
  }

  std::any interpret(Request& request, const Response& response, std::uint64_t offset,
                     std::uint64_t count) const {
    const int status = response.status;
    if (status == 412 || status == 416 || store_->says_absent(response)) refuse_other_version();
    if (status != 200 && status != 206) return {};
    if (is_compressed(response) && asks_for_range(request)) return ask_for_whole(request);
    Reply reply = read_reply(*store_, request, response);
    if (first_.proof == Proof::content) reply.version = content_of(reply.bytes);
    if (first_.proof == Proof::date_and_size) {
      reply.version = date_and_size_of(response, reply.size);
    }
    if (first_.proof == Proof::generation && reply.proof != Proof::generation) {
      // A cache or a proxy may have dropped the version that the first response had.
      if (reply.size == size()) throw PassingError("the response does not name its version");
    }
    if (reply.version != first_.version || reply.size != size()) refuse_other_version();
    if (response.too_large) {
      throw UnsupportedError(fmt::format(
          "the server ignores byte ranges, and the value is past the limit of {} bytes for that",
          most_unasked_bytes));
    }
    if (offset < reply.offset || offset + count > reply.offset + reply.bytes.size()) {
      throw PassingError("the response lacks some of the bytes that were asked for");
    }
    if (reply.is_whole() && count < size()) keep_whole(reply.bytes);
    if (!first_.redirected_to.empty()) {
      const auto lock = lock_shared_state();
      shortcut_ = reply.redirected_to;
    }
    return reply.bytes.slice(offset - reply.offset, count);
  }

  RemoteStorePtr store_;
  std::string key_;
  Reply first_;
  bool has_ranges_;
  // A hub counts and limits the requests that it redirects.
  mutable std::string shortcut_;
  std::uint64_t id_;
  mutable std::atomic<bool> has_whole_{false};
};

// The version that the caller said it has. The server sent nothing of it, not even its size.
class UnchangedObject final : public Object {
 public:
  UnchangedObject(RemoteStorePtr store, std::string key, Generation generation)
      : store_(std::move(store)), key_(std::move(key)), generation_(std::move(generation)) {}

  Generation generation() const override { return generation_; }
  std::uint64_t size() const override { return opened()->size(); }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    return opened()->read_some(offset, out);
  }

 private:
  ObjectPtr opened() const {
    if (opened_.state()->done()) return opened_.get();
    ObjectPtr object = store_->open(key_);
    if (!object || object->generation() != generation_) {
      throw VersionGoneError(fmt::format("{} was replaced or removed", store_->describe(key_)));
    }
    opened_.state()->set_value(object);
    return object;
  }

  RemoteStorePtr store_;
  std::string key_;
  Generation generation_;
  Future<ObjectPtr> opened_;
};

std::any interpret_opening(const RemoteStorePtr& store, const std::string& key,
                           const ReadHint& hint, Request& request, const Response& response) {
  if (store->says_absent(response)) return ObjectPtr();
  if (response.status == 304 && !hint.unless.empty()) {
    return ObjectPtr(std::make_shared<UnchangedObject>(store, key, hint.unless));
  }
  const bool is_ranged = asks_for_range(request);
  // The value is empty, or ends before the range. Only its size is wanted then.
  if (response.status == 416 && is_ranged) return ask_for_whole(request, 64 << 10);
  if (response.status != 200 && response.status != 206) return {};
  // The ranges of a compressed value are not those of what it stands for.
  const bool is_past_hint = response.too_large && request.most_bytes < most_unasked_bytes;
  if (is_compressed(response) && (is_ranged || is_past_hint)) return ask_for_whole(request);
  Reply reply = read_reply(*store, request, response);
  if (reply.proof == Proof::date_and_size && reply.size <= most_unversioned_bytes && is_ranged) {
    return ask_for_whole(request);
  }
  const bool ignored_range = is_ranged && response.status == 200 && !response.too_large;
  return ObjectPtr(std::make_shared<RemoteObject>(store, key, std::move(reply), hint.size,
                                                  !ignored_range && !is_compressed(response)));
}

}  // namespace

Future<ObjectPtr> open_remote_object(std::shared_ptr<const RemoteStore> store,
                                     const std::string& key, const ReadHint& hint) {
  Request request = store->read_request(key, hint.unless, false);
  const std::uint64_t size = std::clamp<std::uint64_t>(hint.size, 1, most_unasked_bytes);
  if (hint.part == ReadHint::Part::whole) {
    ask_for_whole(request, hint.size);
    request.expected_bytes = hint.expected_size;
  } else if (hint.part == ReadHint::Part::end) {
    ask_for_range(request, fmt::format("-{}", size), size);
  } else {
    ask_for_range(request, hint.offset, size);
  }
  const Service& service = store->service();
  return service.start<ObjectPtr>(std::move(request), [store = std::move(store), key, hint](
                                                          Request& sent, const Response& response) {
    return interpret_opening(store, key, hint, sent, response);
  });
}

}  // namespace einkorn::network
