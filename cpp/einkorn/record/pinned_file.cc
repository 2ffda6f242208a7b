#include "einkorn/record/pinned_file.h"

#include <algorithm>
#include <functional>

#include "einkorn/codec/digest.h"
#include "einkorn/store/posix/file_object.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// A remote file keeps the bytes that it is opened with, and the first ones tell its format.
constexpr std::uint64_t pinned_head_bytes = 128;
constexpr std::uint64_t pinned_tail_bytes = 4096;

std::string sample_ends(const Store& /*store*/, const ObjectPtr& file) {
  const std::uint64_t size = file->size();
  const std::uint64_t tail = std::min(size, pinned_tail_bytes);
  std::string sample = std::to_string(size);
  sample += file->read(0, std::min(size, pinned_head_bytes)).view();
  return sample.append(file->read(size - tail, tail).view());
}

}  // namespace

PinnedFile::PinnedFile(Location location, Sampler sampler)
    : location_(std::move(location)),
      sampler_(sampler),
      file_([this] { return open(); }, !is_remote()) {}

ObjectPtr PinnedFile::open() const {
  ObjectPtr file = await(location_.store->start_open(location_.key, {.size = pinned_head_bytes}));
  if (!file && location_.store->is_local() && open_if_present(location_.key + "/", false)) {
    throw NotFoundError(R"(it is a folder; to read the files in it, add "/*")");
  }
  if (!file) throw NotFoundError("there is no such file");
  std::uint64_t known = 0;
  // A server keeps to one version by itself, so its file's sample can wait until it is wanted.
  if (fingerprint_ == 0 && (sampler_ != nullptr || !is_remote())) {
    fingerprint_.compare_exchange_strong(known, digest_sample(file));
  }
  const std::uint64_t identity =
      std::hash<std::string>()(file->generation() + std::to_string(file->size())) | 1U;
  known = 0;
  if (identity_.compare_exchange_strong(known, identity)) {
    if (const auto* local = dynamic_cast<const FileObject*>(file.get())) {
      vouched_change_ = local->stamp().changed;
    }
  } else if (known != identity && (sampler_ == nullptr || digest_sample(file) != fingerprint_)) {
    throw ConflictError(
        "the file has been replaced since it was first opened; make the source again");
  }
  return file;
}

void PinnedFile::check_unchanged(const Object& file) const {
  const auto* local = dynamic_cast<const FileObject*>(&file);
  if (local == nullptr) return;
  const FileObject::Stamp then = local->stamp();
  const FileObject::Stamp now = local->stamp_now();
  // It may only have been linked, renamed or added to, or `cp -p` may have put its time back.
  const bool may_be_same =
      now.size > then.size || (now.size == then.size && now.modified == then.modified);
  if (may_be_same && !is_overwritten_) {
    if (now.changed == vouched_change_ && now.size == then.size) return;
    try {
      if (digest_sample(ObjectPtr(ObjectPtr(), &file)) == fingerprint_) {
        vouched_change_ = now.changed;
        return;
      }
    } catch (const CorruptDataError&) {
      // So it is not what it was.
    }
  }
  is_overwritten_ = true;
  throw ConflictError(
      "the file has changed since it was opened, as if written over; make the source again");
}

std::uint64_t PinnedFile::fingerprint() const {
  if (fingerprint_ == 0) {
    const ObjectPtr file = get();
    if (fingerprint_ == 0) fingerprint_ = digest_sample(file);
  }
  return fingerprint_;
}

std::uint64_t PinnedFile::digest_sample(const ObjectPtr& file) const {
  return short_digest((sampler_ != nullptr ? sampler_ : sample_ends)(*location_.store, file)) | 1U;
}

}  // namespace einkorn
