#include "einkorn/array/chunks/shared_decoding.h"

#include <map>
#include <mutex>

namespace einkorn::arrays {
namespace {

struct Decoding;

struct Decodings {
  std::mutex mutex;
  std::map<DecodingKey, std::weak_ptr<Decoding>> by_key;
};

struct Decoding {
  Decoding(Decodings& all, DecodingKey key) : all_(all), key_(std::move(key)) {}
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;
  ~Decoding() {
    if (process_ != fork_generation()) return;
    const std::lock_guard lock(all_.mutex);
    const auto found = all_.by_key.find(key_);
    if (found != all_.by_key.end() && found->second.expired()) all_.by_key.erase(found);
  }

  std::mutex mutex;
  std::optional<Buffer> block;

 private:
  Decodings& all_;
  DecodingKey key_;
  std::uint64_t process_ = fork_generation();
};

PerProcess<Decodings> decodings;

}  // namespace

Buffer decode_once(const DecodingKey& key, const std::function<Buffer()>& decode) {
  Decodings& all = decodings.get();
  std::shared_ptr<Decoding> decoding;
  {
    const std::lock_guard lock(all.mutex);
    std::weak_ptr<Decoding>& known = all.by_key[key];
    decoding = known.lock();
    if (!decoding) known = decoding = std::make_shared<Decoding>(all, key);
  }
  std::unique_lock lock(decoding->mutex, std::try_to_lock);
  if (!lock) {
    // A read of another chunk can have the core meanwhile.
    const IdleWait idle;
    lock.lock();
  }
  if (!decoding->block) decoding->block = decode();
  return {decoding, decoding->block->data(), decoding->block->size()};
}

}  // namespace einkorn::arrays
