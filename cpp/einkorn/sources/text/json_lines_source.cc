// The lines of JSON Lines files by number. A compressed file is decoded a block at a time.
#include <fmt/core.h>

#include <cstring>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/record/format.h"
#include "einkorn/record/json_lines/line_index.h"
#include "einkorn/record/json_lines/line_scanner.h"
#include "einkorn/record/json_lines/parser.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/extents.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/record_files.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/sources/text/columns.h"

namespace einkorn {
namespace {

class JsonLinesSource final : public RecordFileSource, public HasBlocks {
 public:
  explicit JsonLinesSource(Parameters& given)
      : columns_(json_columns_in(given)), blocks_(given.get<std::size_t>("cache_bytes")) {
    const std::string folder = index_folder_in(given);
    const std::vector<Location> locations = find_all_files(given, name());
    files_.resize(locations.size());
    open_each(name(), locations, [&](std::size_t i) {
      const auto file = std::make_shared<PinnedFile>(locations[i]);
      files_[i] = {file, json_lines::LineIndex(file, folder)};
      // So that a state takes no requests.
      file->fingerprint();
    });
    std::int64_t blocks = 0;
    for (File& each : files_) {
      add_part({each.file.get()}, static_cast<std::int64_t>(each.index.records()));
      each.first_block = std::exchange(blocks, blocks + std::ssize(each.index.plain_starts()));
    }
  }

  std::string name() const override { return "JsonLinesDataSource"; }

  std::string locate(std::int64_t record) const override {
    const std::size_t part = part_of(record);
    return fmt::format("line {} of {}", files_[part].index.line(number_in(part, record)),
                       files_[part].file->location().describe());
  }

  // A plain file among compressed ones is one block.
  std::vector<std::int64_t> block_starts() const override {
    if (std::ranges::none_of(files_, &File::is_compressed)) return {};
    std::vector<std::int64_t> starts;
    for (std::size_t part = 0; part < files_.size(); ++part) {
      const json_lines::LineIndex& index = files_[part].index;
      starts.push_back(starts_[part]);
      for (std::size_t block = 1; block + 1 < index.plain_starts().size(); ++block) {
        starts.push_back(starts_[part] + static_cast<std::int64_t>(index.count_records_before(
                                             index.plain_starts()[block])));
      }
    }
    starts.push_back(size());
    return starts;
  }

  void read(std::span<RecordRead> reads) const override {
    std::vector<FileExtent> extents;
    std::vector<const RecordRead*> wanted;
    for (const PartReads& group : group_by_file(reads)) {
      const File& each = files_[group.part];
      DecodedBlock block;
      for (const RecordRead& read : group.reads) {
        const std::size_t number = number_in(group.part, read.record);
        const std::uint64_t offset = each.index.offset(number);
        const FileExtent extent{each.file.get(), offset,
                                std::min<std::uint64_t>(each.index.offset(number + 1) - offset,
                                                        json_lines::max_line_bytes + 1)};
        if (each.is_compressed()) {
          read_compressed(each, extent, block, read);
        } else {
          extents.push_back(extent);
          wanted.push_back(&read);
        }
      }
    }
    const auto use = [&](std::size_t i, const ExtentBytes& bytes) {
      if (bytes.view.size() < extents[i].size) throw CutFileError();
      *wanted[i]->value = parse(bytes.view);
    };
    read_extents(extents, use, [&](std::size_t i) { fail_reads(*this, {wanted[i], 1}); });
  }

 private:
  struct File {
    bool is_compressed() const { return index.plain_starts().size() > 0; }

    std::shared_ptr<const PinnedFile> file;
    json_lines::LineIndex index;
    std::int64_t first_block = 0;  // Among those of all files.
  };

  struct DecodedBlock {
    std::uint64_t start = 0;
    Buffer bytes;
  };

  // Blank lines may follow the record.
  Element parse(std::string_view bytes) const {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    if (line.size() > json_lines::max_line_bytes) json_lines::refuse_long_line();
    return json_lines::parse_line(line, columns_);
  }

  // `block` is the one that was used last.
  void read_compressed(const File& each, const FileExtent& extent, DecodedBlock& block,
                       const RecordRead& read) const try {
    std::string joined;
    for (std::uint64_t at = extent.offset, end = at + extent.size; at < end;) {
      if (at < block.start || at >= block.start + block.bytes.size()) block = block_at(each, at);
      const std::string_view part = block.bytes.view().substr(at - block.start, end - at);
      if (part.size() == extent.size) {
        *read.value = parse(part);
        return;
      }
      joined += part;
      at += part.size();
    }
    *read.value = parse(joined);
  } catch (...) {
    fail_reads(*this, {&read, 1});
  }

  DecodedBlock block_at(const File& each, std::uint64_t offset) const {
    const std::size_t number = each.index.plain_starts().count_up_to(offset) - 1;
    const BlockCache::Value found =
        blocks_.get(each.first_block + static_cast<std::int64_t>(number), [&] {
          const auto bytes = std::make_shared<Buffer>(decode_block(each, number));
          return BlockCache::Block{bytes, bytes->size()};
        });
    return {each.index.plain_starts()[number], *static_cast<const Buffer*>(found.get())};
  }

  static Buffer decode_block(const File& each, std::size_t number) {
    const IndexTable& stored = each.index.stored_starts();
    const IndexTable& plain = each.index.plain_starts();
    FileStream stream(each.file, codec_of(*each.file->get()), stored[number], stored[number + 1]);
    Buffer bytes = Buffer::allocate(plain[number + 1] - plain[number]);
    std::size_t filled = 0;
    for (std::string_view piece = stream.next(); !piece.empty(); piece = stream.next()) {
      throw_if_cancelled();
      check_interrupt();
      if ((filled += piece.size()) > bytes.size()) break;
      std::memcpy(bytes.data() + filled - piece.size(), piece.data(), piece.size());
    }
    if (filled != bytes.size())
      throw ConflictError("it has changed since it was indexed; make the source again");
    return bytes;
  }

  Keys columns_;
  BlockCache blocks_;
  std::vector<File> files_;
};

const Registered json_lines_source =
    define_source("JsonLinesDataSource",
                  {some_paths(), json_columns(), path("index_dir").or_none().keyword_only(),
                   integer("cache_bytes").at_least(0).by_default(1 << 30).keyword_only()},
                  R"doc(
The lines of JSON Lines files that are not blank, as `json.loads` reads them.

A list of numbers is an array. `columns` names the fields to keep, and one that a line lacks is
None. The files may be gzip or zstd, and then `cache_bytes` of them are kept decoded. Each file is
scanned once, and its index is kept in `index_dir`: by default under `$EINKORN_CACHE_DIR` or
`~/.cache/einkorn`.

>>> import einkorn as ek, pathlib
>>> _ = pathlib.Path("grains.jsonl").write_text('{"text": "emmer", "ids": [4, 7]}')
>>> ek.sources.JsonLinesDataSource("grains.jsonl")[0]
{'text': 'emmer', 'ids': array([4, 7])}
)doc",
                  open_as<JsonLinesSource>);

bool starts_json_object(std::string_view start) {
  // A binary file may begin with a length of 123, which is "{".
  if (start.substr(0, 8).find('\0') != std::string_view::npos) return false;
  start = json_lines::without_byte_order_mark(start);
  const std::size_t first = start.find_first_not_of(" \t\n\r\v\f");
  return first != std::string_view::npos && start[first] == '{';
}

const RegisteredRecordFormat json_lines_format({
    .name = "JSON Lines",
    .description = "JSON Lines",
    .source = "JsonLinesDataSource",
    .extensions = {".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz", ".jsonl.zst", ".ndjson.zst",
                   ".jsonl.zstd", ".json.gz", ".json.zst"},
    .matches_start = starts_json_object,
});

}  // namespace
}  // namespace einkorn
