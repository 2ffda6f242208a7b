// On a machine of 96 cores, the default settings keep nearly all of them coding chunks. A codec
// that waits stands in for their work.
#include <doctest/doctest.h>

#include <filesystem>

#include "einkorn/array/chunks/chunks.h"
#include "einkorn/array/core/format.h"
#include "many_cores.h"

namespace einkorn::arrays {
namespace {

constexpr int busy_cores = 90;

// Its calls wait until that many are running at once, or give up together.
class WaitingCodec final : public ChunkCodec {
 public:
  Buffer decode(const Buffer& stored, std::span<const Index> /*extent*/) const override {
    return wait_for_the_others(stored);
  }
  Buffer encode(const Buffer& block, std::span<const Index> /*extent*/) const override {
    return wait_for_the_others(block);
  }

  bool were_all_busy() const {
    const std::lock_guard lock(mutex_);
    has_given_up_ = false;
    return std::exchange(most_, 0) >= busy_cores;
  }

 private:
  Buffer wait_for_the_others(const Buffer& bytes) const {
    std::unique_lock lock(mutex_);
    most_ = std::max(most_, ++running_);
    const auto is_over = [&] { return most_ >= busy_cores || has_given_up_; };
    if (!changed_.wait_for(lock, std::chrono::seconds(20), is_over)) has_given_up_ = true;
    changed_.notify_all();
    --running_;
    return bytes;
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable int running_ = 0;
  mutable int most_ = 0;
  mutable bool has_given_up_ = false;
};

void check_busy_cores(const std::string& url, Index shard_rows) {
  const Indices shape{256, 256 << 10};
  const Schema schema =
      Schema::from_json({{"dtype", "uint8"},
                         {"domain", {{"shape", shape}}},
                         {"chunk_layout",
                          {{"read_chunk", {{"shape", {1, shape[1]}}}},
                           {"write_chunk", {{"shape", {shard_rows, shape[1]}}}}}}});
  const ArrayFormat& zarr = format_of_groups("zarr3");
  StoredArray array = zarr.parse(zarr.create(nullptr, Json::object(), schema), Json::object());
  const auto codec = std::make_shared<WaitingCodec>();
  array.codec = codec;
  const Chunks chunks(array, KvStore::open(url, nullptr), {});
  const IndexTransform whole = IndexTransform::identity(domain_of_shape(shape));
  const NdArray data = NdArray::allocate(array.block.dtype, shape);
  std::fill_n(data.data(), data.count(), 7);
  chunks.write(whole, data, &chunks, [&](auto writes) { chunks.store(writes); }).get();
  CHECK_MESSAGE(codec->were_all_busy(), "writing ", url);
  const DriverRead read{&whole, &data};
  chunks.read({&read, 1}, nullptr);
  CHECK_MESSAGE(codec->were_all_busy(), "reading ", url);
}

TEST_CASE("a read and a write of an array keep 90 of 96 cores busy") {
  if (!runs_on_cores(96)) return;
  std::string folder = std::filesystem::temp_directory_path() / "ekXXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  for (const Index shard_rows : {1, 8, 256}) {
    for (const char* scheme : {"memory://", "file://"}) {
      check_busy_cores(scheme + folder + "/" + std::to_string(shard_rows) + "/", shard_rows);
    }
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace einkorn::arrays
