#include "einkorn/record/array_record/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <vector>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

constexpr std::int64_t largest_option = std::numeric_limits<std::int32_t>::max();

struct Option {
  [[noreturn]] void refuse(std::string_view expected) const {
    throw InvalidArgumentError(
        fmt::format("the option {} must be {}, not {}", name, expected, quote(value)));
  }

  std::int64_t integer(std::int64_t least, std::int64_t most) const {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc() || end != value.data() + value.size() || number < least ||
        number > most) {
      refuse(fmt::format("an integer from {} to {}", least, most));
    }
    return number;
  }

  std::uint64_t bytes(double least) const {
    double number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    std::string_view suffix(end, value.data() + value.size());
    if (suffix == "k") suffix = "K";
    const std::size_t power = suffix.empty() ? 0 : std::string_view("BKMGTPE").find(suffix);
    if (error != std::errc() || suffix.size() > 1 || power == std::string_view::npos) {
      refuse("a number of bytes, such as 256 or 1M");
    }
    number *= static_cast<double>(std::uint64_t{1} << (10 * power));
    if (!(number >= least)) refuse(fmt::format("at least {}", least));
    return static_cast<std::uint64_t>(std::min(number, 0x1p63));
  }

  bool boolean(bool bare) const {
    if (!value.empty() && value != "true" && value != "false") refuse("true or false");
    return value.empty() ? bare : value == "true";
  }

  void require_bare() const {
    if (!value.empty()) refuse("given without a value");
  }

  std::string_view name;
  std::string_view value;
};

std::vector<Option> split_options(std::string_view text) {
  std::vector<Option> options;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    if (item.empty()) continue;
    const std::string_view name = item.substr(0, item.find(':'));
    for (const Option& earlier : options) {
      if (earlier.name == name) {
        throw InvalidArgumentError(fmt::format("the option {} is given twice", name));
      }
    }
    options.push_back({name, item.substr(std::min(name.size() + 1, item.size()))});
  }
  return options;
}

// False if the option names no compression.
bool parse_compression(const Option& option, ArrayRecordOptions& options) {
  using riegeli::Compression;
  if (option.name == "zstd") {
    options.compression = Compression::zstd;
    options.level = option.value.empty() ? 3 : static_cast<int>(option.integer(-131072, 22));
  } else if (option.name == "brotli") {
    options.compression = Compression::brotli;
    options.level = option.value.empty() ? 6 : static_cast<int>(option.integer(0, 11));
  } else if (option.name == "snappy" || option.name == "uncompressed") {
    option.require_bare();
    options.compression = option.name == "snappy" ? Compression::snappy : Compression::none;
  } else {
    return false;
  }
  return true;
}

}  // namespace

ArrayRecordOptions ArrayRecordOptions::parse(std::string_view text) {
  ArrayRecordOptions options;
  std::string_view compression_name;
  Option window{"window_log", "auto"};
  for (const Option& option : split_options(text)) {
    if (parse_compression(option, options)) {
      if (!compression_name.empty()) {
        throw InvalidArgumentError(
            fmt::format("the options {} and {} conflict", compression_name, option.name));
      }
      compression_name = option.name;
    } else if (option.name == "default") {
      option.require_bare();
    } else if (option.name == "group_size") {
      options.group_size = option.integer(1, largest_option);
    } else if (option.name == "window_log") {
      window = option;
    } else if (option.name == "transpose") {
      options.transpose = option.boolean(true);
    } else if (option.name == "transpose_bucket_size") {
      if (option.value != "auto") options.transpose_bucket_size = option.bytes(1);
    } else if (option.name == "pad_to_block_boundary") {
      options.pad_to_block_boundary = option.boolean(false);
    } else if (option.name == "max_parallelism") {
      if (option.value != "auto") options.max_parallelism = option.integer(1, largest_option);
    } else if (option.name == "saturation_delay_ms") {
      option.integer(1, largest_option);
    } else {
      throw InvalidArgumentError(fmt::format(
          "unknown option {}; the options are default, group_size, uncompressed, brotli, zstd, "
          "snappy, window_log, transpose, transpose_bucket_size, pad_to_block_boundary, "
          "max_parallelism and saturation_delay_ms",
          quote(option.name)));
    }
  }
  const bool is_zstd = options.compression == riegeli::Compression::zstd;
  if (window.value == "auto") {
    options.window_log = is_zstd ? 20 : 0;
  } else if (is_zstd || options.compression == riegeli::Compression::brotli) {
    options.window_log = static_cast<int>(window.integer(10, is_zstd ? 31 : 30));
  } else {
    throw InvalidArgumentError(
        fmt::format("the options window_log and {} conflict", compression_name));
  }
  return options;
}

std::string ArrayRecordOptions::text() const {
  using riegeli::Compression;
  std::string out = fmt::format("group_size:{},transpose:{},pad_to_block_boundary:{}", group_size,
                                transpose, pad_to_block_boundary);
  if (transpose) out += fmt::format(",transpose_bucket_size:{}", transpose_bucket_size);
  if (compression == Compression::zstd) out += fmt::format(",zstd:{}", level);
  if (compression == Compression::brotli) out += fmt::format(",brotli:{}", level);
  if (compression == Compression::snappy) out += ",snappy";
  if (compression == Compression::none) out += ",uncompressed";
  if (window_log != 0) out += fmt::format(",window_log:{}", window_log);
  // The reference writer's Python module always writes this, and no file depends on it.
  return out + ",max_parallelism:1";
}

void check_array_record_reader_options(std::string_view text) {
  for (const Option& option : split_options(text)) {
    if (option.name == "readahead_buffer_size" || option.name == "footer_prefetch_bytes") {
      if (option.value != "auto") option.bytes(0);
    } else if (option.name == "max_parallelism") {
      if (option.value != "auto") option.integer(0, largest_option);
    } else if (option.name == "index_storage_option") {
      if (option.value != "in_memory" && option.value != "offloaded" && !option.value.empty()) {
        option.refuse("in_memory or offloaded");
      }
    } else {
      throw InvalidArgumentError(
          fmt::format("unknown reader option {}; the options are readahead_buffer_size, "
                      "footer_prefetch_bytes, max_parallelism and index_storage_option",
                      quote(option.name)));
    }
  }
}

}  // namespace einkorn
