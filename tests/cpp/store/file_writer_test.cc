#include "einkorn/store/posix/file_writer.h"

#include <doctest/doctest.h>
#include <fcntl.h>

#include <filesystem>
#include <numeric>
#include <thread>

#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_object.h"

namespace einkorn {
namespace {

struct DirectCounter final : FileCalls {
  int set_direct(int file, bool is_direct) override {
    files += is_direct ? 1 : 0;
    return FileCalls::set_direct(file, is_direct);
  }

  int files = 0;
};

TEST_CASE("files of a few hundred KiB pass the cache by only in a flood, and keep their bytes") {
  std::string folder = std::filesystem::temp_directory_path() / "ekXXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const std::string path = folder + "/file";
  const Buffer bytes = Buffer::allocate(900'000);
  std::iota(bytes.data(), bytes.data() + bytes.size(), 0);
  const auto write = [&](const Buffer& part) {
    write_whole_file(Descriptor(path, O_WRONLY | O_CREAT | O_TRUNC), {&part, 1}, path, true);
    const ObjectPtr file = FileObject::open(path);
    return file->read(0, file->size()).view() == part.view();
  };
  DirectCounter direct;
  replace_file_calls(&direct);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  CHECK(write(bytes));
  CHECK(direct.files == 0);
  // Some lie at an aligned address, and some fill their last block.
  for (std::size_t i = 0; i < 1000 && direct.files < 8; ++i) {
    CHECK(write(bytes.slice(i % 2, 200 * 4096 + i % 4 / 2)));
  }
  CHECK(direct.files == 8);
  replace_file_calls(nullptr);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace einkorn
