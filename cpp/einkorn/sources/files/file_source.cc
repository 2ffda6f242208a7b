// The bytes of each of some files.
#include "einkorn/pipeline/core/lent_file.h"
#include "einkorn/sources/files/whole_files.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

class FileSource final : public WholeFileSource, public LendsFiles {
 public:
  explicit FileSource(Parameters& given) : files_(find_all_files(given, name())) {
    // A path that is misspelt is reported at once. To look for each would take too long.
    const auto& [store, key] = files_[0];
    if (!await(store->start_open(key, {}))) {
      throw NotFoundError(fmt::format(
          "{}: there is no file {}; for those in a folder, give a glob such as \"clips/*.flac\"",
          name(), files_[0].describe()));
    }
    fingerprint_ = sample_contents();
  }

  std::string name() const override { return "FileDataSource"; }
  std::int64_t size() const override { return std::ssize(files_); }
  std::string fingerprint() const override { return fingerprint_; }

  void lend(std::span<RecordRead> reads) const override {
    // A short clip comes whole with the first request.
    for_each_file(reads, {.size = 1 << 20}, [&](std::int64_t record, const ObjectPtr& file) {
      // A local file is opened again, so that a long run holds no descriptors.
      const Location& location = files_[record];
      return OpaquePtr(std::make_shared<LentFile>(
          [location, kept = location.store->is_local() ? nullptr : file] {
            const ObjectPtr opened = kept ? kept : location.store->open(location.key);
            if (!opened) throw NotFoundError("there is no such file");
            const auto fetch = [opened](std::uint64_t offset, std::uint64_t count) {
              return opened->read(offset, count);
            };
            return MediaFile(opened->size(), fetch,
                             location.store->is_remote() ? 256 << 10 : 16 << 10);
          }));
    });
  }

 private:
  Location location_of(std::int64_t record) const override { return files_[record]; }
  Element make_record(std::int64_t /*record*/, Buffer contents) const override {
    return Bytes{std::move(contents)};
  }

  std::vector<Location> files_;
  std::string fingerprint_;
};

const Registered file_source = define_source("FileDataSource", {some_paths()}, R"doc(
The bytes of each file.

`paths` is one item or many: a path or URL, a glob, or a name with braces. The files of a glob are
in sorted order, and the items in the order given.

>>> import einkorn as ek, pathlib
>>> for name in ["spelt", "emmer"]:
...     _ = pathlib.Path(f"{name}.grain").write_text(name)
>>> list(ek.MapDataset.source(ek.sources.FileDataSource("*.grain")))
[b'emmer', b'spelt']
)doc",
                                             open_as<FileSource>);

}  // namespace
}  // namespace einkorn
