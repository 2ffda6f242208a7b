#include "einkorn/plugin.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstring>
#include <map>
#include <mutex>

#include "einkorn/base/fork.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/open/url.h"

#ifdef __ELF__
#include <elf.h>
#endif

namespace einkorn {
namespace {

// The loader would map a cut library, and crash at the first page that is missing.
void check_library_is_whole([[maybe_unused]] const Object& file) {
#ifdef __ELF__
  Elf64_Ehdr header{};
  const std::size_t size =
      file.read_some(0, {reinterpret_cast<std::uint8_t*>(&header), sizeof header});
  if (size < sizeof header || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    throw InvalidArgumentError("it is not a shared library");
  }
  if (header.e_shoff > file.size() ||
      std::uint64_t{header.e_shnum} * header.e_shentsize > file.size() - header.e_shoff) {
    throw CorruptDataError("the file is cut");
  }
#endif
}

// Read from the file: to load it would run its code against a library that it does not fit.
std::string find_plugin_version(const Object& file) {
  constexpr std::string_view mark = EINKORN_PLUGIN_MARK;
  constexpr std::uint64_t block = 1 << 20;
  constexpr std::size_t longest_version = 32;
  for (std::uint64_t offset = 0; offset < file.size(); offset += block) {
    const Buffer bytes =
        file.read(offset, std::min(block + mark.size() + longest_version, file.size() - offset));
    const std::string_view text = bytes.view();
    for (std::size_t at = text.find(mark); at < block; at = text.find(mark, at + 1)) {
      const std::string_view rest = text.substr(at + mark.size(), longest_version);
      const std::string_view version = rest.substr(0, rest.find_first_not_of("0123456789."));
      if (!version.empty()) return std::string(version);
    }
  }
  throw InvalidArgumentError("it is not an einkorn plug-in: it has no EINKORN_PLUGIN");
}

void check_plugin_file(const std::string& path) {
  const Location location = resolve_url(path);
  const ObjectPtr file = location.store->open(location.key);
  if (!file) throw NotFoundError("there is no such file");
  check_library_is_whole(*file);
  const std::string theirs = find_plugin_version(*file);
  constexpr std::string_view ours = EINKORN_VERSION_STRING;
  if (!theirs.starts_with(ours.substr(0, ours.rfind('.') + 1))) {
    throw UnsupportedError(fmt::format(
        "it was built for einkorn {}, and this is einkorn {}; build it again against this one",
        theirs, ours));
  }
}

struct LoadedPlugins {
  std::mutex mutex;
  std::map<void*, Plugin> by_handle;
};

Plugin open_plugin(const std::string& path) {
  check_plugin_file(path);
  // It is never closed: its ops may be anywhere.
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw InvalidArgumentError(::dlerror());
  auto* fill = reinterpret_cast<void (*)(Plugin&)>(::dlsym(handle, "einkorn_plugin"));
  if (fill == nullptr) throw InvalidArgumentError("it does not export einkorn_plugin");

  auto& loaded = made_once([] { return new LoadedPlugins; });
  const std::lock_guard lock(loaded.mutex);
  if (!loaded.by_handle.contains(handle)) {
    Plugin plugin;
    fill(plugin);
    register_ops(plugin.classes);
    loaded.by_handle[handle] = std::move(plugin);
  }
  return loaded.by_handle[handle];
}

}  // namespace

Plugin load_plugin(const std::string& path) {
  try {
    if (path.find("://") != std::string::npos) throw UnsupportedError("it must be a local path");
    return open_plugin(absolute_path(path));
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot load the plug-in {}: {}", path, error.what()));
  }
}

}  // namespace einkorn
