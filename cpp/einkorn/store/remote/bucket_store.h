// What Google Cloud Storage and S3 share in writing: a small value takes one request, and a large
// one goes in parts that are abandoned on failure.
#pragma once

#include <memory>

#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {

// A value on its way to the server in parts. One thread at a time uses it.
class PartedWrite {
 public:
  virtual ~PartedWrite() = default;
  // May return before the part has arrived. Each but the last is a multiple of 256 KiB.
  virtual void send(std::vector<Buffer> part) = 0;
  // As Store::write.
  virtual std::optional<Generation> finish(std::vector<Buffer> last_part) = 0;
  // Drops the parts that are on their way, and returns the request that discards the others.
  virtual Request abandon() = 0;
};

class BucketStore : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override;
  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override;
  std::unique_ptr<Upload> begin_upload(const std::string& key) override;

  // Null if the condition has failed already.
  virtual std::unique_ptr<PartedWrite> begin_parts(const std::string& key,
                                                   const WriteOptions& options) const = 0;
  virtual std::optional<Generation> write_at_once(const std::string& key,
                                                  std::span<const Buffer> parts,
                                                  const WriteOptions& options) const = 0;

 private:
  virtual std::optional<Generation> remove_once(const std::string& key,
                                                const WriteOptions& options) const = 0;
  // Callers start again after a failed condition, and would do so for ever on a server that refuses
  // one which holds. So this reports a failure only if the key has really changed.
  std::optional<Generation> insist(const std::string& key, const WriteOptions& options,
                                   const std::function<std::optional<Generation>()>& change) const;
};

}  // namespace einkorn::network
