#include "einkorn/store/ocdbt/settings.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>

#include "einkorn/base/entropy.h"

namespace einkorn::ocdbt {
namespace {

std::string uuid_from_json(const Json& json) {
  const std::string text = json.is_null() ? random_name() + random_name() : as_string(json, "uuid");
  std::string uuid(16, '\0');
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    std::uint8_t byte = 0;
    const char* digits = text.data() + std::min(2 * i, text.size());
    if (text.size() != 32 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
      refuse_json("uuid", json, "32 hexadecimal digits");
    }
    uuid[i] = static_cast<char>(byte);
  }
  return uuid;
}

std::optional<int> level_from_json(const Json& json) {
  if (json.is_null()) return std::nullopt;
  require_known_members(json, "compression", {"id", "level"});
  if (member(json, "id") != "zstd") refuse_json("compression", json, R"(null or {"id": "zstd"})");
  return static_cast<int>(integer_member(json, "level", 0, -131072, 22));
}

std::optional<std::uint64_t> nanoseconds_of(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr || parts.tm_year < 70 || parts.tm_year > 600) return std::nullopt;
  std::uint64_t time = static_cast<std::uint64_t>(::timegm(&parts)) * 1'000'000'000;
  if (*rest == '.') {
    for (std::uint64_t unit = 100'000'000; *++rest >= '0' && *rest <= '9'; unit /= 10) {
      time += unit * static_cast<std::uint64_t>(*rest - '0');
    }
  }
  return std::string_view(rest) == "Z" ? std::optional(time) : std::nullopt;
}

}  // namespace

Config config_from_json(const Json& json) {
  Config config;
  config.uuid = uuid_from_json(member(json, "uuid"));
  if (json.is_null()) return config;
  require_known_members(json, "an OCDBT config",
                        {"uuid", "manifest_kind", "max_inline_value_bytes",
                         "max_decoded_node_bytes", "version_tree_arity_log2", "compression"});
  const std::string kind = string_member(json, "manifest_kind", "single");
  if (kind != "single" && kind != "numbered")
    refuse_json("manifest_kind", kind, R"("single" or "numbered")");
  config.is_numbered = kind == "numbered";
  config.max_inline_value_bytes = integer_member(json, "max_inline_value_bytes", 100, 0, 1 << 20);
  config.max_decoded_node_bytes =
      integer_member(json, "max_decoded_node_bytes", 8 << 20, 0, UINT32_MAX);
  config.arity_log2 = static_cast<int>(integer_member(json, "version_tree_arity_log2", 4, 1, 16));
  if (json.contains("compression")) config.zstd_level = level_from_json(json["compression"]);
  return config;
}

Json config_to_json(const Config& config) {
  std::string uuid;
  for (const char byte : config.uuid)
    uuid += fmt::format("{:02x}", static_cast<std::uint8_t>(byte));
  Json compression;
  if (config.zstd_level) compression["id"] = "zstd";
  if (config.zstd_level.value_or(0) != 0) compression["level"] = config.zstd_level.value_or(0);
  return {{"uuid", uuid},
          {"manifest_kind", config.is_numbered ? "numbered" : "single"},
          {"max_inline_value_bytes", config.max_inline_value_bytes},
          {"max_decoded_node_bytes", config.max_decoded_node_bytes},
          {"version_tree_arity_log2", config.arity_log2},
          {"compression", compression}};
}

FileOptions file_options_of(const Json& spec) {
  const auto prefix = [&](const char* name) {
    std::string text = string_member(spec, name, "d/");
    if (!stays_below(text + "x")) refuse_json(name, text, "a path within the store");
    return text;
  };
  return {prefix("value_data_prefix"), prefix("btree_node_data_prefix"),
          prefix("version_tree_node_data_prefix"),
          static_cast<std::uint64_t>(integer_member(spec, "target_data_file_size",
                                                    std::int64_t{2} << 30, 0, arrays::infinity))};
}

std::optional<VersionChoice> VersionChoice::from_json(const Json& json) {
  if (json.is_null()) return std::nullopt;
  if (json.is_number_unsigned() && json != 0)
    return VersionChoice{false, json.get<std::uint64_t>()};
  if (const auto time = json.is_string() ? nanoseconds_of(json.text()) : std::nullopt) {
    return VersionChoice{true, *time};
  }
  refuse_json("version", json,
              R"(a generation from 1 on, or a time such as "2025-01-31T12:00:00Z")");
}

}  // namespace einkorn::ocdbt
