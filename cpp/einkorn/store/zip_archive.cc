#include "einkorn/store/zip_archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/memory_object.h"

namespace einkorn {
namespace {

constexpr char zip_made_on_unix = 3;

std::string with_slashes(std::string_view name) {
  std::string changed(name);
  std::ranges::replace(changed, '\\', '/');
  return changed;
}

constexpr std::string_view zip_local_signature = "PK\3\4";
constexpr std::string_view zip_end_signature = "PK\5\6";
constexpr std::size_t zip_local_bytes = 30;
constexpr std::size_t zip_end_bytes = 22;
constexpr std::size_t zip64_locator_bytes = 20;
constexpr std::size_t zip64_end_bytes = 56;

struct DirectoryPlace {
  std::uint64_t end;
  std::uint64_t size;
  std::uint64_t stated_offset;
};

DirectoryPlace find_zip_directory(const Object& archive) {
  const std::uint64_t begin = archive.size() - std::min(archive.size(), zip_tail_bytes);
  const Buffer bytes = archive.read(begin, archive.size() - begin);
  const std::string_view tail = bytes.view();
  std::size_t at = tail.size() < zip_end_bytes
                       ? tail.npos
                       : tail.rfind(zip_end_signature, tail.size() - zip_end_bytes);
  if (at == tail.npos) throw CorruptDataError("it is no zip file, or is cut short");
  bool has_parts = load_little<std::uint16_t>(&tail[at + 4]) != 0;
  std::uint64_t size = load_little<std::uint32_t>(&tail[at + 12]);
  std::uint64_t offset = load_little<std::uint32_t>(&tail[at + 16]);
  if (at >= zip64_locator_bytes + zip64_end_bytes &&
      tail.substr(at - zip64_locator_bytes).starts_with("PK\6\7")) {
    at -= zip64_locator_bytes + zip64_end_bytes;
    if (!tail.substr(at).starts_with("PK\6\6"))
      throw CorruptDataError("its Zip64 record is damaged");
    has_parts = load_little<std::uint32_t>(&tail[at + 16]) != 0;
    size = load_little<std::uint64_t>(&tail[at + 40]);
    offset = load_little<std::uint64_t>(&tail[at + 48]);
  }
  if (has_parts) throw UnsupportedError("a zip file in several parts is not supported");
  if (size > begin + at || offset > begin + at - size) {
    throw CorruptDataError("its directory does not lie within it");
  }
  return {begin + at, size, offset};
}

void read_zip64_sizes(ByteReader extra, ZipEntry& entry) {
  while (extra.rest().size() >= 4) {
    const auto kind = extra.little<std::uint16_t>();
    ByteReader field(extra.take(extra.little<std::uint16_t>()));
    if (kind != 1) continue;
    for (std::uint64_t* value : {&entry.size, &entry.stored_size, &entry.header_offset}) {
      if (*value == UINT32_MAX) *value = field.little<std::uint64_t>();
    }
  }
}

// An LZMA entry has a header of its own in place of that of a .lzma file.
Buffer as_lzma_file(std::string_view stored, const ZipEntry& entry) {
  ByteReader reader(stored);
  reader.take(2);
  std::string file(reader.take(reader.little<std::uint16_t>()));
  const bool has_end_marker = (entry.flags & 2) != 0;
  append_little(file, has_end_marker ? UINT64_MAX : entry.size);
  return Buffer::copy_of(file.append(reader.rest()));
}

Buffer decode_zip_entry(Buffer stored, const ZipEntry& entry) {
  CodecPtr codec;
  if (entry.method == 8) codec = make_raw_deflate(-1);
  if (entry.method == 12) codec = make_bzip2(9);
  if (entry.method == 14) stored = as_lzma_file(stored.view(), entry);
  if (entry.method == 14 || entry.method == 95) codec = make_xz(0);
  if (entry.method == 93) codec = make_zstd();
  if (!codec) {
    throw UnsupportedError(fmt::format("the compression method {} is not supported", entry.method));
  }
  if (entry.size == 0) return codec->decode(stored.view(), 1);
  // The size is a claim, so memory for an unlikely one is taken only as the bytes come.
  if (entry.size / 32 > stored.size()) return codec->decode(stored.view(), entry.size);
  Buffer plain = Buffer::allocate(entry.size);
  codec->decode_into(stored.view(), {plain.data(), plain.size()});
  return plain;
}

class ZipObject final : public Object {
 public:
  ZipObject(ObjectPtr archive, const ZipDirectory::value_type& entry, std::string name)
      : archive_(std::move(archive)),
        key_(entry.first),
        entry_(entry.second),
        name_(std::move(name)) {
    naming([&] {
      if ((entry_.flags & 1) != 0)
        throw UnsupportedError("it is encrypted, which is not supported");
      if (entry_.stored_size > archive_->size() ||
          (is_plain() && entry_.size != entry_.stored_size))
        throw CorruptDataError("its size in the zip directory is wrong");
      if (!is_plain() && entry_.size > max_compressed_entry_bytes) {
        throw LimitExceededError(
            fmt::format("it has {} bytes, and the limit for a compressed entry is {}", entry_.size,
                        max_compressed_entry_bytes));
      }
    });
  }

  std::uint64_t size() const override { return entry_.size; }
  Generation generation() const override { return "zip " + archive_->generation(); }

  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size() || out.empty()) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), size() - offset);
    if (!is_ranged(count)) return make_memory_object(whole())->read_some(offset, out);
    naming([&] { archive_->read_into(data_offset() + offset, out.first(count)); });
    return count;
  }

  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    if (count == 0 && size() > 0) return Object::read(offset, count);
    return is_ranged(count) ? Object::read(offset, count)
                            : make_memory_object(whole())->read(offset, count);
  }

  Future<Buffer> start_read(std::uint64_t offset, std::uint64_t count) const override {
    if (!is_ranged(count) || offset > size() || count > size() - offset)
      return Object::start_read(offset, count);
    return archive_->start_read(data_offset() + offset, count);
  }

 private:
  bool is_plain() const { return entry_.method == 0; }
  bool is_ranged(std::uint64_t count) const { return is_plain() && count != size(); }

  void naming(const std::function<void()>& work) const {
    try {
      work();
    } catch (const VersionGoneError&) {
      throw;
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot read {}: {}", name_, error.what()));
    }
  }

  // The local header's extra field may differ in length from the directory's.
  std::uint64_t header_size(std::string_view header) const {
    ByteReader reader(header);
    const bool is_header = reader.take(zip_local_bytes - 4).starts_with(zip_local_signature);
    const auto name_size = reader.little<std::uint16_t>();
    const auto extra_size = reader.little<std::uint16_t>();
    if (!is_header || name_size != key_.size() ||
        with_slashes(reader.take(name_size)) != with_slashes(key_)) {
      throw CorruptDataError("the zip directory points to something else");
    }
    return zip_local_bytes + name_size + extra_size;
  }

  std::uint64_t data_offset() const {
    if (data_offset_ == 0) {
      const Buffer header = archive_->read(entry_.header_offset, zip_local_bytes + key_.size());
      data_offset_ = entry_.header_offset + header_size(header.view());
    }
    return data_offset_;
  }

  // One request usually brings the header and the data.
  Buffer stored_bytes() const {
    const std::uint64_t guess = zip_local_bytes + key_.size() + 128 + entry_.stored_size;
    const Buffer both = archive_->read(entry_.header_offset,
                                       std::min(guess, archive_->size() - entry_.header_offset));
    const std::uint64_t skipped = header_size(both.view());
    return skipped + entry_.stored_size <= both.size()
               ? both.slice(skipped, entry_.stored_size)
               : archive_->read(entry_.header_offset + skipped, entry_.stored_size);
  }

  Buffer whole() const {
    const std::lock_guard lock(mutex_);
    if (whole_) return *whole_;
    Buffer plain;
    naming([&] {
      plain = is_plain() ? stored_bytes() : decode_zip_entry(stored_bytes(), entry_);
      if (plain.size() != entry_.size || zip_crc32(plain.view()) != entry_.crc)
        throw CorruptDataError("its bytes do not match the size and the CRC in the zip directory");
    });
    return whole_.emplace(plain);
  }

  ObjectPtr archive_;
  std::string key_;
  ZipEntry entry_;
  std::string name_;
  mutable std::atomic<std::uint64_t> data_offset_{0};
  mutable std::mutex mutex_;
  mutable std::optional<Buffer> whole_;
};

}  // namespace

bool begins_like_zip(std::string_view start) {
  return start.starts_with(zip_local_signature) || start.starts_with(zip_end_signature);
}

ZipDirectory read_zip_directory(const Object& archive) {
  const auto [end, size, stated_offset] = find_zip_directory(archive);
  if (size > max_zip_directory_bytes) {
    throw LimitExceededError(fmt::format("its directory has {} bytes, and the limit is {}", size,
                                         max_zip_directory_bytes));
  }
  // Something may have been put before the archive, which moves all of its offsets.
  const std::uint64_t shift = end - size - stated_offset;
  const Buffer bytes = archive.read(end - size, size);
  ZipDirectory directory;
  for (ByteReader reader(bytes.view()); !reader.done();) {
    const char* fixed = reader.take(46).data();
    if (std::string_view(fixed, 4) != "PK\1\2") throw CorruptDataError("its directory is damaged");
    const auto short_at = [&](int at) { return load_little<std::uint16_t>(fixed + at); };
    const auto long_at = [&](int at) { return load_little<std::uint32_t>(fixed + at); };
    ZipEntry entry{long_at(42), long_at(20), long_at(24), long_at(16), short_at(10), short_at(8)};
    std::string name(reader.take(short_at(28)));
    // Some tools of Windows keep its separator. Only on Unix can that be a part of a name.
    if (fixed[5] != zip_made_on_unix) name = with_slashes(name);
    read_zip64_sizes(ByteReader(reader.take(short_at(30))), entry);
    reader.take(short_at(32));
    if (entry.header_offset >= stated_offset) {
      throw CorruptDataError(fmt::format("its entry {} does not lie within it", quote(name)));
    }
    entry.header_offset += shift;
    if (!name.ends_with('/')) directory.insert_or_assign(name, entry);
  }
  return directory;
}

ObjectPtr open_zip_entry(ObjectPtr archive, const ZipDirectory::value_type& entry,
                         std::string name) {
  return std::make_shared<ZipObject>(std::move(archive), entry, std::move(name));
}

}  // namespace einkorn
