#include "einkorn/record/json_lines/line_index.h"

#include "einkorn/record/json_lines/line_scanner.h"

namespace einkorn::json_lines {
namespace {

constexpr unsigned offset_bits = 48;
constexpr std::uint64_t offset_mask = (std::uint64_t{1} << offset_bits) - 1;

// The four tables of a LineIndex, and then the sizes of the first two.
std::vector<std::uint64_t> scan_lines(const std::shared_ptr<const PinnedFile>& file) {
  std::vector<std::uint64_t> words;
  std::vector<std::uint64_t> stored_starts;
  std::vector<std::uint64_t> plain_starts;
  std::vector<std::uint64_t> carries;
  LineScanner scanner(file);
  scanner.stream().on_progress = [&](std::uint64_t stored, std::uint64_t plain, bool ends_block) {
    if (plain_starts.empty()) stored_starts = plain_starts = {0};
    if (plain - plain_starts.back() > max_block_bytes) {
      throw LimitExceededError(
          "one block of it decodes to over 4 GiB, which is too much to read at random. Stream it "
          "with JsonLinesIterDataset, or convert it with `einkorn convert`");
    }
    if (!ends_block) return;
    stored_starts.push_back(stored);
    plain_starts.push_back(plain);
  };
  while (const std::optional<Line> line = scanner.next()) {
    const std::uint64_t blanks = static_cast<std::uint64_t>(line->number) - 1 - words.size();
    carries.resize(blanks >> (64 - offset_bits), words.size());
    words.push_back(line->offset | blanks << offset_bits);
  }
  if (scanner.offset() > offset_mask) throw LimitExceededError("it has 256 TiB or more");
  words.push_back(scanner.offset());
  const std::vector<std::uint64_t> sizes{words.size(), stored_starts.size()};
  for (const auto& more : {stored_starts, plain_starts, carries, sizes}) {
    words.insert(words.end(), more.begin(), more.end());
  }
  return words;
}

}  // namespace

LineIndex::LineIndex(const std::shared_ptr<const PinnedFile>& file, const std::string& folder) {
  const IndexTable all = index_of_file(*file, {folder, "json_lines", "JSON Lines 1 ", ""},
                                       [&](const Object&) { return scan_lines(file); });
  const std::size_t records = all[all.size() - 2];
  const std::size_t blocks = all.back();
  records_ = all.part(0, records);
  stored_starts_ = all.part(records, blocks);
  plain_starts_ = all.part(records + blocks, blocks);
  carries_ = all.part(records + 2 * blocks, all.size() - 2 - records - 2 * blocks);
}

std::uint64_t LineIndex::offset(std::size_t record) const { return records_[record] & offset_mask; }

std::uint64_t LineIndex::line(std::size_t record) const {
  return record + 1 +
         (carries_.count_up_to(record) << (64 - offset_bits) | records_[record] >> offset_bits);
}

std::size_t LineIndex::count_records_before(std::uint64_t offset) const {
  return offset == 0 ? 0 : records_.part(0, records()).count_up_to(offset - 1, offset_mask);
}

}  // namespace einkorn::json_lines
