#include "einkorn/store/store.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

[[noreturn]] void refuse_cut_value(std::uint64_t offset, std::uint64_t count) {
  throw CorruptDataError(
      fmt::format("it is cut short: it lacks some of the {} bytes at offset {}", count, offset));
}

class BufferedUpload final : public Upload {
 public:
  BufferedUpload(StorePtr store, std::string key)
      : store_(std::move(store)), key_(std::move(key)) {}

  void append(std::string_view bytes) override { parts_.push_back(Buffer::copy_of(bytes)); }
  void commit() override { store_->write(key_, parts_, {}); }

 private:
  StorePtr store_;
  std::string key_;
  std::vector<Buffer> parts_;
};

class PlainPrivateFolder final : public PrivateFolder {
 public:
  explicit PlainPrivateFolder(Location folder) : folder_(std::move(folder)) {}

  int write_concurrency() const override { return folder_.store->write_concurrency(); }
  void write(const std::string& key, const Buffer& value) override {
    folder_.store->write(folder_.key + key, {&value, 1}, {});
  }
  void sync() override {}

 private:
  Location folder_;
};

}  // namespace

void Object::read_into(std::uint64_t offset, std::span<std::uint8_t> out) const {
  if (read_some(offset, out) != out.size()) refuse_cut_value(offset, out.size());
}

Buffer Object::read(std::uint64_t offset, std::uint64_t count) const {
  if (offset > size() || count > size() - offset) refuse_cut_value(offset, count);
  Buffer bytes = Buffer::allocate(count);
  read_into(offset, {bytes.data(), bytes.size()});
  return bytes;
}

Future<Buffer> Object::start_read(std::uint64_t offset, std::uint64_t count) const {
  return Future<Buffer>::run([&] { return read(offset, count); });
}

Future<ObjectPtr> Store::start_open(const std::string& key, const ReadHint& /*hint*/) const {
  return Future<ObjectPtr>::run([&] { return open(key); });
}

std::vector<std::string> Store::list(const std::string& prefix, Listing /*listing*/) const {
  throw UnsupportedError(
      fmt::format("cannot list {}: its store has no listings", describe(prefix)));
}

std::optional<Generation> Store::write(const std::string& key, std::span<const Buffer> /*parts*/,
                                       const WriteOptions& /*options*/) {
  refuse_change(key);
}

std::optional<Generation> Store::remove(const std::string& key, const WriteOptions& /*options*/) {
  refuse_change(key);
}

void Store::remove_prefix(const std::string& prefix) {
  if (is_read_only()) refuse_change(prefix);
  for (const std::string& key : list(prefix, Listing::deep)) remove(key, {});
}

std::unique_ptr<Upload> Store::begin_upload(const std::string& key) {
  if (is_read_only()) refuse_change(key);
  return std::make_unique<BufferedUpload>(shared_from_this(), key);
}

std::unique_ptr<PrivateFolder> Store::begin_private(const std::string& folder) {
  if (is_read_only()) refuse_change(folder);
  return std::make_unique<PlainPrivateFolder>(Location{shared_from_this(), folder});
}

void Store::refuse_change(const std::string& key) const {
  throw UnsupportedError(fmt::format("cannot change {}: its store is read only", describe(key)));
}

}  // namespace einkorn
