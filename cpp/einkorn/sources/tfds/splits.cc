#include "einkorn/sources/tfds/splits.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/order/index.h"

namespace einkorn::tfds {
namespace {

[[noreturn]] void refuse_split(std::string_view part, std::string_view why) {
  throw InvalidArgumentError(fmt::format("the split {} {}", quote(part), why));
}

[[noreturn]] void refuse_split_syntax(std::string_view part) {
  refuse_split(part, "is not like train, train[:80%], train[100:200] or train[:2shard]");
}

std::string shard_path(const DatasetInfo& info, const Split& split, std::size_t shard) {
  const std::size_t count = split.shard_sizes.size();
  const std::size_t digits = std::max<std::size_t>(5, std::to_string(count).size());
  const std::pair<std::string_view, std::string> fields[] = {
      {"{DATASET}", info.name},
      {"{SPLIT}", split.name},
      {"{FILEFORMAT}", info.file_format},
      {"{SHARD_X_OF_Y}", fmt::format("{0:0{2}}-of-{1:0{2}}", shard, count, digits)},
      {"{SHARD_INDEX}", fmt::format("{:0{}}", shard, digits)},
      {"{NUM_SHARDS}", fmt::format("{:0{}}", count, digits)}};
  std::string path = split.file_template;
  for (const auto& [field, value] : fields) {
    for (std::size_t at = 0; (at = path.find(field, at)) != path.npos; at += value.size()) {
      path.replace(at, field.size(), value);
    }
  }
  return path;
}

template <typename Number>
Number parse_bound(std::string_view text, std::string_view part) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) refuse_split_syntax(part);
  return value;
}

// `starts` has each shard's first record, and then the end.
std::int64_t find_boundary(std::string_view text, const std::vector<std::int64_t>& starts,
                           std::string_view part) {
  const std::int64_t size = starts.back();
  const auto from_either_end = [&](std::int64_t index, std::int64_t count) {
    if (index < -count || index > count)
      refuse_split(part, fmt::format("has a bound past the {} that there are", count));
    return index < 0 ? index + count : index;
  };
  if (text.ends_with("shard")) {
    const auto shard = parse_bound<std::int64_t>(text.substr(0, text.size() - 5), part);
    return starts[static_cast<std::size_t>(from_either_end(shard, std::ssize(starts) - 1))];
  }
  if (!text.ends_with('%')) return from_either_end(parse_bound<std::int64_t>(text, part), size);
  const auto percent = parse_bound<double>(text.substr(0, text.size() - 1), part);
  if (!(std::abs(percent) <= 100)) refuse_split(part, "has a percentage outside -100 to 100");
  // Halves go to the even number.
  const std::int64_t offset = std::llrint(percent * static_cast<double>(size) / 100);
  return percent < 0 ? size + offset : offset;
}

void select_from(const DatasetInfo& info, const Split& split, std::string slice,
                 std::string_view part, std::vector<RecordFiles>& files) {
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t size : split.shard_sizes) {
    if (size > infinite_size / 2 - starts.back())
      throw LimitExceededError("it has 2**62 records or more");
    starts.push_back(starts.back() + size);
  }
  std::erase(slice, '_');
  std::int64_t begin = 0;
  std::int64_t end = starts.back();
  if (const std::size_t colon = slice.find(':'); colon != slice.npos) {
    const std::string low = slice.substr(0, colon);
    const std::string high = slice.substr(colon + 1);
    const auto unit = [](const std::string& text) {
      return text.substr(text.find_last_of("0123456789.") + 1);
    };
    if (!low.empty()) begin = find_boundary(low, starts, part);
    if (!high.empty()) end = find_boundary(high, starts, part);
    if (!low.empty() && !high.empty() && unit(low) != unit(high) && low != "0") {
      refuse_split(part, "has bounds in unlike units");
    }
  } else {
    if (!slice.ends_with("shard")) refuse_split_syntax(part);
    const auto shard = parse_bound<std::int64_t>(slice.substr(0, slice.size() - 5), part);
    const std::int64_t shards = std::ssize(split.shard_sizes);
    if (shard < -shards || shard >= shards)
      refuse_split(part, fmt::format("has only {} shards", shards));
    begin = starts[static_cast<std::size_t>((shard + shards) % shards)];
    end = starts[static_cast<std::size_t>((shard + shards) % shards + 1)];
  }
  for (std::size_t shard = 0; shard < split.shard_sizes.size(); ++shard) {
    const RecordFiles::Range range{std::max(begin, starts[shard]) - starts[shard],
                                   std::min(end, starts[shard + 1]) - starts[shard]};
    if (range.begin < range.end) files.push_back({shard_path(info, split, shard), range});
  }
}

void select_part(const DatasetInfo& info, std::string_view part, std::vector<RecordFiles>& files) {
  const std::size_t bracket = part.find('[');
  if (bracket != part.npos && !part.ends_with(']')) refuse_split_syntax(part);
  const std::string_view name = part.substr(0, bracket);
  const std::string slice(
      bracket == part.npos ? ":" : part.substr(bracket + 1, part.size() - bracket - 2));
  std::vector<std::string> names;
  for (const Split& split : info.splits) {
    if (split.name == name) return select_from(info, split, slice, part, files);
    names.push_back(split.name);
  }
  if (part != "all") {
    throw InvalidArgumentError(
        fmt::format("there is no split {}; the splits are {}", quote(name), list_keys(names)));
  }
  for (const Split& split : info.splits) select_from(info, split, slice, part, files);
}

}  // namespace

std::vector<RecordFiles> select_records(const DatasetInfo& info, std::string_view selection) {
  std::string text(selection);
  std::erase(text, ' ');
  std::vector<RecordFiles> files;
  for (std::size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find('+', begin), text.size());
    select_part(info, std::string_view(text).substr(begin, end - begin), files);
  }
  return files;
}

}  // namespace einkorn::tfds
