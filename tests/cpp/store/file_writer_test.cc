#include <doctest/doctest.h>

#include <cerrno>
#include <cstring>

#include "einkorn/store/drivers/file_store.h"
#include "store/journal/model_disk.h"

namespace einkorn {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

// Its period is no power of two, so a block in the wrong place shows.
Buffer patterned(std::size_t size) {
  std::string period(4099, '\0');
  std::mt19937 random(size);
  for (char& byte : period) byte = static_cast<char>(random());
  Buffer bytes = Buffer::allocate(size);
  for (std::size_t at = 0; at < size; at += period.size()) {
    std::memcpy(bytes.data() + at, period.data(), std::min(period.size(), size - at));
  }
  return bytes;
}

// In each of the ways in which the store makes a file.
void write_every_way(Store& store, const std::string& root, const Buffer& bytes) {
  const Buffer shifted = Buffer::allocate(bytes.size() + 1).slice(1, bytes.size());
  std::memcpy(shifted.data(), bytes.data(), bytes.size());
  const Buffer halves[] = {bytes.slice(0, bytes.size() / 2),
                           bytes.slice(bytes.size() / 2, (bytes.size() + 1) / 2)};
  store.write(root + "aligned", {&bytes, 1}, {});
  store.write(root + "shifted", {&shifted, 1}, {});
  store.write(root + "halves", halves, {});
  for (const bool is_told : {false, true}) {
    const auto upload = store.begin_upload(root + (is_told ? "told" : "untold"));
    if (is_told) upload->expect(bytes.size());
    for (std::size_t at = 0; at < bytes.size(); at += 700'001)
      upload->append(bytes.view().substr(at, 700'001));
    upload->commit();
  }
  const auto folder = store.begin_private(root + "own/folder/");
  folder->write("deep/er/file", bytes);
  folder->sync();
}

TEST_CASE("a file is whole and durable whether or not the disk takes direct writes") {
  using Direct = ModelDisk::Direct;
  std::mt19937 random(1);
  for (const Direct direct : {Direct::taken, Direct::flag_refused, Direct::writes_refused}) {
    for (const std::size_t size :
         {std::size_t{0}, mebibyte - 1, mebibyte, 4 * mebibyte + 5, 9 * mebibyte + 4097}) {
      CAPTURE(size);
      ModelDisk disk;
      disk.direct = direct;
      const Buffer bytes = patterned(size);
      write_every_way(*make_file_store(), disk.root(), bytes);
      disk.lose_power(0, random);
      std::size_t whole = 0;
      for (const auto& [name, contents] : disk.files())
        whole += contents == bytes.view() && !name.ends_with("lock") ? 1 : 0;
      CHECK(whole == 6);
      const bool is_large = size >= mebibyte;
      CHECK(disk.direct_bytes ==
            (is_large && direct == Direct::taken ? 6 * (size / 4096 * 4096) : 0));
      CHECK(disk.cache_drops == (is_large && direct != Direct::taken ? 6 : 0));
    }
  }
}

TEST_CASE("files that are not synced stay in the page cache") {
  ModelDisk disk;
  write_every_way(*make_file_store({.durable = false}), disk.root(), patterned(2 * mebibyte));
  CHECK(disk.direct_bytes == 0);
  CHECK(disk.cache_drops == 0);
}

TEST_CASE("an upload reports the failure of a write that ran behind it") {
  const Buffer bytes = patterned(3 * mebibyte + 1);
  int failures = 0;
  for (int call = 0;; ++call) {
    ModelDisk disk;
    bool is_stored = false;
    const bool has_failed = disk.fail_at(call, ENOSPC, [&] {
      try {
        const auto upload = make_file_store()->begin_upload(disk.root() + "file");
        upload->append(bytes.view());
        upload->commit();
        is_stored = true;
      } catch (const IoError&) {
        ++failures;
      }
    });
    const auto files = disk.files();
    CHECK((files.contains("file") ? files.at("file") == bytes.view() : !is_stored));
    if (!has_failed) break;
  }
  CHECK(failures >= 6);
}

}  // namespace
}  // namespace einkorn
