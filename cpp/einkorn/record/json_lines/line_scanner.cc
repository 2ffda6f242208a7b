#include "einkorn/record/json_lines/line_scanner.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/format.h"
#include "einkorn/record/json_lines/parser.h"

namespace einkorn::json_lines {
namespace {

// Such a file has no lines to fail one by one.
void refuse_other_contents(std::string_view start) {
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    throw UnsupportedError("it is UTF-16 or UTF-32; save it as UTF-8");
  }
  refuse_other_codecs(start);
  if (start.starts_with("PAR1") || start.starts_with(git_lfs_pointer) ||
      start.substr(0, 12).find('\0') != std::string_view::npos) {
    throw CorruptDataError("it is not JSON Lines in UTF-8: " + guess_format(start));
  }
}

}  // namespace

void refuse_long_line() {
  throw LimitExceededError(fmt::format("it is over {} MiB long", max_line_bytes >> 20));
}

LineScanner::LineScanner(std::shared_ptr<const PinnedFile> file, std::uint64_t offset,
                         std::int64_t lines)
    : lines_(lines) {
  unlock_interpreter();
  const ObjectPtr object = file->get();
  file->check_unchanged(*object);
  const StreamCodec codec = codec_of(*object);
  if (codec == StreamCodec::none) offset_ = std::min(offset, object->size());
  stream_.emplace(std::move(file), codec, offset_, object->size());
  while (offset_ < offset) {
    if (!fill()) throw OutOfRangeError(fmt::format("it ends before offset {}", offset));
    const std::size_t skipped = std::min<std::uint64_t>(piece_.size(), offset - offset_);
    piece_.remove_prefix(skipped);
    offset_ += skipped;
  }
}

// False at the end.
bool LineScanner::fill() {
  if (!piece_.empty()) return true;
  check_interrupt();
  try {
    piece_ = stream_->next();
  } catch (const CorruptDataError& error) {
    throw CorruptDataError(fmt::format("{}, at line {}", error.what(), lines_ + 1));
  }
  if (offset_ == 0) refuse_other_contents(piece_);
  return !piece_.empty();
}

std::optional<Line> LineScanner::read_line() {
  Line line{{}, offset_, lines_ + 1, false};
  joined_.clear();
  for (bool has_ended = false; !has_ended && fill();) {
    const std::string_view part = piece_.substr(0, piece_.find('\n'));
    has_ended = part.size() < piece_.size();
    const std::size_t used = part.size() + (has_ended ? 1 : 0);
    const bool is_whole = has_ended && offset_ == line.offset;
    piece_.remove_prefix(used);
    offset_ += used;
    line.is_too_long |= joined_.size() + part.size() > max_line_bytes;
    if (!is_whole && !line.is_too_long) joined_ += part;
    line.text = is_whole ? part : joined_;
  }
  if (offset_ == line.offset) return std::nullopt;
  ++lines_;
  return line;
}

std::optional<Line> LineScanner::next_whole() {
  const std::optional<Line> line = next();
  if (!line || !line->is_too_long) return line;
  throw LimitExceededError(
      fmt::format("line {} is over {} MiB long", line->number, max_line_bytes >> 20));
}

std::optional<Line> LineScanner::next() {
  while (true) {
    std::optional<Line> line = read_line();
    if (!line || line->is_too_long ||
        without_byte_order_mark(line->text).find_first_not_of(" \t\r\v\f") !=
            std::string_view::npos) {
      return line;
    }
  }
}

}  // namespace einkorn::json_lines
