#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/gcs/gcs_listing.h"
#include "einkorn/store/journal/format.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/s3/s3_listing.h"
#include "einkorn/store/zip_archive.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

// The inputs lack their checksums, which would stop every mutation.
Seeds journal_seeds() {
  const RecordEntry record[] = {{"c/0/1", RecordEntry::Action::replace, {true, 4, 5}, 6, 7},
                                {"c/2", RecordEntry::Action::remove}};
  const std::string members[] = {"../b/", "inner/"};
  Seeds seeds;
  for (const std::string& file : {encode(Marker{"0123456789abcdef", "../a/"}), encode(record),
                                  encode(members), encode(DisputeNote{"c/0", {true, 1, 2}})}) {
    seeds.push_back(with_choice(seeds.size(), file.substr(0, file.size() - 4)));
  }
  return seeds;
}

void read_journal_file(std::string_view input) {
  static const struct Scratch {
    ~Scratch() { ::unlink(path.c_str()); }
    std::string path =
        std::filesystem::temp_directory_path() / ("einkorn-fuzz-" + std::to_string(::getpid()));
  } scratch;
  const std::size_t kind = take_choice(input, 4);
  const Buffer content = Buffer::copy_of(input);
  std::string file(input);
  append_little(file, checksum_of({&content, 1}));
  ::unlink(scratch.path.c_str());
  std::ofstream(scratch.path) << file;
  if (kind == 0) read_marker(scratch.path);
  if (kind == 1) read_record(scratch.path);
  if (kind == 2) read_members(scratch.path);
  if (kind == 3) read_dispute_note(scratch.path);
}

Seeds listing_seeds() {
  return {
      with_choice(0, R"({"items": [{"name": "a/b"}], "prefixes": ["c/"], "nextPageToken": "t"})"),
      with_choice(1,
                  "<?xml version=\"1.0\"?><ListBucketResult><EncodingType>url</EncodingType>"
                  "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
                  "<Contents><Key>a+b%2F&amp;</Key></Contents>"
                  "<CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes></ListBucketResult>")};
}

void read_listing(std::string_view input) {
  const bool is_gcs = take_choice(input, 2) == 0;
  const network::Response response{.status = 200, .body = Buffer::copy_of(input)};
  is_gcs ? network::parse_gcs_page(response) : network::parse_s3_page(response);
}

// Of one entry, whose offset is in a Zip64 field.
std::string zip_file(std::uint16_t method, std::string_view stored, std::string_view plain) {
  std::string fields("\0\0\0\0", 4);
  append_little(fields, method);
  append_little<std::uint32_t>(fields, 0);
  for (const std::size_t value : {std::size_t{zip_crc32(plain)}, stored.size(), plain.size()}) {
    append_little(fields, static_cast<std::uint32_t>(value));
  }
  append_little<std::uint16_t>(fields, 1);
  std::string file = "PK\3\4" + fields + std::string(2, '\0') + "a" + std::string(stored);
  const auto begin = static_cast<std::uint32_t>(file.size());
  file += "PK\1\2.." + fields;
  append_little<std::uint16_t>(file, 12);
  file += std::string(10, '\0') + "\xff\xff\xff\xff" + "a";
  append_little<std::uint32_t>(file, 1 | 8 << 16);
  append_little<std::uint64_t>(file, 0);
  const auto size = static_cast<std::uint32_t>(file.size() - begin);
  file += "PK\5\6" + std::string(8, '\0');
  append_little(file, size);
  append_little(file, begin);
  return file + std::string(2, '\0');
}

Seeds zip_seeds() {
  const std::string plain(300, 'e');
  return {zip_file(0, plain, plain), zip_file(8, make_raw_deflate(1)->encode(plain).view(), plain),
          zip_file(93, make_zstd()->encode(plain).view(), plain)};
}

void read_zip(std::string_view input) {
  const ObjectPtr archive = make_memory_object(Buffer::copy_of(input));
  for (const auto& entry : read_zip_directory(*archive)) {
    if (entry.second.size > 1 << 24) continue;
    const ObjectPtr value = open_zip_entry(archive, entry, "entry");
    value->read(value->size() / 2, value->size() / 4);
    value->read(0, value->size());
  }
}

}  // namespace

Targets store_targets() {
  return {{"journal", {journal_seeds, read_journal_file}},
          {"listing", {listing_seeds, read_listing}},
          {"zip", {zip_seeds, read_zip}}};
}

}  // namespace einkorn::fuzz
