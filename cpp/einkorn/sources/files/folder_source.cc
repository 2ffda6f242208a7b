#include "einkorn/sources/files/folder_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/codec/digest.h"
#include "einkorn/pipeline/state/state.h"
#include "einkorn/sources/runs.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

using OptionalNames = std::optional<std::vector<std::string>>;

}  // namespace

Location folder_at(const std::string& path) {
  Location folder = resolve_url(path);
  if (!folder.key.empty() && !folder.key.ends_with('/')) folder.key += '/';
  return folder;
}

std::map<std::string, ClassFolder> find_class_folders(const Location& root,
                                                      const OptionalNames& extensions) {
  // The last few are not decoded, but to leave them out would lose them unnoticed.
  std::vector<std::string> endings = extensions.value_or(std::vector<std::string>{
      "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "pbm", "pgm", "ppm",
      "pnm", "avif", "heic", "heif", "jp2", "jxl"});
  for (std::string& ending : endings) {
    ending = lower_case(ending.find('.') == std::string::npos ? "." + ending : ending);
  }
  return list_class_folders(root, [&](std::string_view name) {
    return std::ranges::any_of(endings, [&](const std::string& ending) {
      return name.size() >= ending.size() &&
             lower_case(name.substr(name.size() - ending.size())) == ending;
    });
  });
}

FolderSource::FolderSource(Parameters& given) try
    : root_(folder_at(given.get<std::string>("root"))) {
  const auto key = given.get<std::string>("key");
  if (key == "label" || key == "path")
    throw InvalidArgumentError("the key must not be " + quote(key));
  keys_ = make_keys({key, "label", "path"});
  auto folders = find_class_folders(root_, given.get<OptionalNames>("extensions"));
  folders.erase("");
  const auto classes = given.get<OptionalNames>("classes");
  if (classes) {
    classes_ = *classes;
  } else {
    for (const auto& [name, folder] : folders) classes_.push_back(name);
  }
  add_parts(std::move(folders));
  if (parts_.empty()) {
    throw NotFoundError(
        fmt::format("{} has no folder with files of the wanted extensions; for files without "
                    "classes, use FileDataSource",
                    root_.describe()));
  }
  if (!classes) refuse_splits();

  const std::string contents = sample_contents();
  Digest digest;
  digest.add(short_digest(contents));
  for (const auto& [name, label, files] : parts_) {
    digest.add(static_cast<std::uint64_t>(label));
    for (std::size_t i = 0; i < files.size(); ++i) digest.add(short_digest(files[i]));
  }
  if (!contents.empty()) fingerprint_ = digest.text();
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("FolderDataSource: {}", error.what()));
}

void FolderSource::add_parts(std::map<std::string, ClassFolder> folders) {
  std::map<std::string_view, std::int64_t> labels;
  for (const std::string& name : classes_) {
    if (!labels.try_emplace(name, std::ssize(labels)).second) {
      throw InvalidArgumentError(fmt::format("the class {} comes twice", quote(name)));
    }
  }
  for (auto& [name, folder] : folders) {
    if (folder.wanted.size() == 0) continue;
    if (!labels.contains(name)) {
      throw InvalidArgumentError(
          fmt::format("`classes` lacks the folder {} of {}", quote(name), root_.describe()));
    }
    starts_.push_back(starts_.back() + std::ssize(folder.wanted));
    parts_.push_back({name, labels[name], std::move(folder.wanted)});
  }
}

// A class's own files come first.
void FolderSource::refuse_splits() const {
  const auto has_own = [](const Part& part) {
    return part.files[0].find('/') == std::string_view::npos;
  };
  if (std::ranges::any_of(parts_, has_own)) return;
  throw InvalidArgumentError(
      fmt::format("the folders of {} hold only folders, so they look like splits; give one of "
                  "them, such as {}, or "
                  "pass `classes` if they are the classes",
                  root_.describe(), root_.store->describe(root_.key + parts_[0].name)));
}

std::string FolderSource::path_of(std::int64_t record) const {
  const std::size_t part = part_holding(starts_, record);
  return fmt::format("{}/{}", parts_[part].name, parts_[part].files[record - starts_[part]]);
}

Location FolderSource::location_of(std::int64_t record) const {
  return {root_.store, root_.key + path_of(record)};
}

Element FolderSource::make_record(std::int64_t record, Buffer contents) const {
  return Dict{keys_,
              {Bytes{std::move(contents)}, parts_[part_holding(starts_, record)].label,
               make_string(path_of(record))}};
}

namespace {

const Registered folder_source =
    define_source("FolderDataSource",
                  {path("root"), text("key").by_default("image"),
                   list_of(text("classes")).or_none(), list_of(text("extensions")).or_none()},
                  R"doc(
The files in a folder for each class, as `{key: bytes, "label": int, "path": str}`.

The order and the labels are those of torchvision's `ImageFolder`, and a path begins with the
class. `classes` fixes the labels, for a split that lacks a class. `extensions` are by default those
of images, and match in any letter case. Hidden files are left out.

>>> import einkorn as ek, pathlib
>>> for name in ["spelt", "emmer"]:
...     pathlib.Path("ears", name).mkdir(parents=True)
...     _ = pathlib.Path("ears", name, "0.jpg").write_bytes(b"...")
>>> source = ek.sources.FolderDataSource("ears")
>>> source.classes, source[1]
(['emmer', 'spelt'], {'image': b'...', 'label': 1, 'path': 'spelt/0.jpg'})
)doc",
                  open_as<FolderSource>)
        .extended_in_python();

}  // namespace
}  // namespace einkorn
