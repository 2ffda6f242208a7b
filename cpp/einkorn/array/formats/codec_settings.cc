#include "einkorn/array/formats/codec_settings.h"

#include <algorithm>

#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

struct SettingRange {
  std::string_view codec;
  std::string_view name;
  int least;
  int most;
};

constexpr SettingRange setting_ranges[] = {
    {"zlib", "level", -1, 9},
    {"gzip", "level", -1, 9},
    {"bz2", "level", 1, 9},
    {"bzip2", "blockSize", 1, 9},
    {"xz", "preset", 0, 9},
    {"zstd", "level", -131072, 22},
    {"lz4", "acceleration", 0, 65537},
    {"lz4", "blockSize", 64, 1 << 25},
    {"blosc", "clevel", 0, 9},
    {"blosc", "shuffle", -1, 2},
    {"blosc", "blocksize", 0, INT32_MAX},
    {"blosc", "typesize", 0, INT32_MAX},
    {"jpeg", "jpeg_quality", 0, 100},
    {"png", "png_level", -1, 9},
};

// A chunk names its own shuffle and compressor.
void mend_blosc(Json& settings) {
  if (const Json& shuffle = member(settings, "shuffle"); shuffle.is_string()) {
    const std::string word = lower_case(shuffle.text());
    settings["shuffle"] = word.starts_with("no") ? 0 : word.starts_with("bit") ? 2 : 1;
  }
  const Json& given = member(settings, "cname");
  const std::string name = given.is_string() ? lower_case(given.text()) : "";
  constexpr std::string_view known[] = {"blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"};
  if (std::ranges::count(known, name) > 0) return void(settings["cname"] = name);
  settings.erase("cname");
}

void mend_settings(std::string_view codec, Json& settings) {
  for (auto& [name, value] : settings.members()) {
    const std::string word = value.is_string() ? lower_case(value.text()) : "";
    // Most words are names, which are slow to refuse as JSON.
    if (word.empty() || (word[0] >= 'a' && word != "true" && word != "false")) continue;
    if (const Json bare = parse_strict_json(word); bare.is_number() || bare.is_boolean())
      value = bare;
  }
  if (codec == "blosc") mend_blosc(settings);
  if (codec == "zstd" && settings.contains("checksum")) {
    settings["checksum"] = settings["checksum"] == true || settings["checksum"] == 1;
  }
  // The top bit asks for the "extreme" variant.
  if (const Json& preset = member(settings, "preset"); codec == "lzma" && !preset.is_null()) {
    const bool is_valid = preset.is_number_unsigned() && preset.get<double>() < 0x1p32 &&
                          (preset.get<std::int64_t>() & INT32_MAX) <= 9;
    if (!is_valid) settings.erase("preset");
  }
  for (const auto& [its_codec, name, least, most] : setting_ranges) {
    if (its_codec != codec || !settings.contains(name)) continue;
    Json& value = settings[name];
    if (value.is_boolean()) value = value.get<bool>() ? 1 : 0;
    if (value.is_number() && value == value) {  // NOLINT(misc-redundant-expression): not NaN.
      value = static_cast<int>(std::clamp<double>(value.get<double>(), least, most));
    } else {
      settings.erase(name);
    }
  }
}

}  // namespace

int fill_in_setting(std::string_view codec, Json& settings, std::string_view name, int fallback) {
  const SettingRange& range = *std::ranges::find_if(setting_ranges, [&](const SettingRange& known) {
    return known.codec == codec && known.name == name;
  });
  const std::int64_t value = integer_member(settings, name, fallback, range.least, range.most);
  settings[name] = value;
  return static_cast<int>(value);
}

void mend_codecs(Json& codecs) {
  if (codecs.is_array()) std::ranges::for_each(codecs.list(), mend_codecs);
  for (const char* key : {"id", "type", "encoding"}) {
    if (const Json& name = member(codecs, key); name.is_string()) {
      return mend_settings(lower_case(name.text()), codecs);
    }
  }
  if (!member(codecs, "name").is_string() || !member(codecs, "configuration").is_object()) return;
  const std::string name = codecs["name"].text();
  Json& settings = codecs["configuration"];
  if (settings.contains("codecs")) return mend_codecs(settings["codecs"]);
  mend_settings(name.substr(name.starts_with("numcodecs.") ? 10 : 0), settings);
}

}  // namespace einkorn::arrays
