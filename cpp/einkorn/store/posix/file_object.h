// One version of a file. The store replaces files and never changes one, so an open one keeps its
// bytes, unless another program writes over it.
#pragma once

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/posix/descriptor.h"

namespace einkorn {

class FileObject final : public Object {
 public:
  // Times are in nanoseconds since 1970.
  struct Stamp {
    static Stamp of(const struct stat& status);

    std::int64_t size;
    std::int64_t modified;
    std::int64_t changed;  // A new name, link or mode counts too.
  };

  // `path` is for messages.
  FileObject(Descriptor file, std::string path);
  // Null if there is no regular file at `path`. `recheck` is as for open_if_present.
  static std::shared_ptr<FileObject> open(const std::string& path, bool recheck = false);

  std::uint64_t size() const override { return static_cast<std::uint64_t>(status_.st_size); }
  Generation generation() const override;
  // In nanoseconds since 1970.
  std::int64_t modified() const;
  // As it was when it was opened, and as it is.
  Stamp stamp() const { return Stamp::of(status_); }
  Stamp stamp_now() const { return Stamp::of(file_.status(path_)); }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override;
  // All of it, in memory that takes no descriptor. Reading that after the file was cut is fatal.
  Buffer map() const;

 private:
  Descriptor file_;
  std::string path_;
  struct stat status_;
};

// Writes the next version of the file `old`, which may be null, under the name `staged`. Returns
// the generation that it will have. Errors name `key`.
Generation stage_file(const std::string& staged, std::span<const Buffer> parts,
                      const FileObject* old, bool durable, const std::string& key);

// Reads from `offset` on, and returns the count, which falls short only at the end of the file.
std::size_t read_file_range(const Descriptor& file, std::uint64_t offset,
                            std::span<std::uint8_t> out, const std::string& path);

}  // namespace einkorn
