#include "einkorn/checkpoint/safetensors/folder.h"

#include <fmt/core.h>

#include <charconv>

#include "einkorn/base/text.h"
#include "einkorn/kvstore/metadata_edit.h"

namespace einkorn::checkpoint::safetensors {

bool names_file(std::string_view path) { return lower_case(path).ends_with(".safetensors"); }

bool names_index(std::string_view path) {
  const std::string name = lower_case(path.substr(path.rfind('/') + 1));
  return name.ends_with(".json") && name.find(".safetensors.index.") != name.npos;
}

std::string file_name(std::size_t number, std::size_t count) {
  return count == 1 ? lone_name
                    : fmt::format("model-{:05}-of-{:05}.safetensors", number + 1, count);
}

std::size_t count_in_name(std::string_view name) {
  const std::size_t at = name.rfind("-of-");
  std::size_t count = 0;
  if (at == name.npos || at == 0 || name[at - 1] < '0' || name[at - 1] > '9') return 0;
  std::from_chars(name.data() + at + 4, name.data() + name.size(), count);
  return count;
}

bool names_own_part(std::string_view name) {
  if (!name.starts_with("model-")) return false;
  std::size_t number = 0;
  std::from_chars(name.data() + 6, name.data() + name.size(), number);
  return name == file_name(number - 1, count_in_name(name));
}

WeightMap parse_index(const Object& index, const std::string& name) {
  const Json document = arrays::parse_document(&index, name);
  const auto refuse = [&](const std::string& why) {
    throw CorruptDataError(fmt::format("cannot read {}: {}", name, why));
  };
  if (!document["weight_map"].is_object()) refuse("it has no weight_map");
  WeightMap files;
  for (const auto& [tensor, file] : document["weight_map"].items()) {
    if (!file.is_string()) refuse(fmt::format("the file of {} is no string", quote(tensor, 400)));
    const std::string path = file.text().substr(file.text().starts_with("./") ? 2 : 0);
    for (const std::string_view bad :
         {std::string_view("\0", 1), {"//"}, {"/./"}, {"/../"}, {"\\"}}) {
      if (("/" + path + "/").find(bad) == path.npos) continue;
      refuse(fmt::format("{} is no name of a file in its folder", quote(file.text(), 400)));
    }
    files.emplace_hint(files.end(), tensor, path);
  }
  return files;
}

Buffer encode_index(const WeightMap& files, std::uint64_t total_size) {
  std::string text = fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{", total_size);
  const char* comma = "";
  for (const auto& [tensor, file] : files) {
    text += fmt::format("{}\n    {}: \"{}\"", std::exchange(comma, ","), dump_strict_json(tensor),
                        file);
  }
  return Buffer::copy_of(text + "\n  }\n}\n");
}

std::vector<std::string> list_weights(const KvStore& folder) {
  std::vector<std::string> names;
  try {
    names = folder.list_prefix("", Listing::shallow);
  } catch (const UnsupportedError&) {
    return {};
  }
  // macOS leaves "._" files beside the real ones.
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with('.') || !(names_file(name) || names_index(name));
  });
  return names;
}

}  // namespace einkorn::checkpoint::safetensors
