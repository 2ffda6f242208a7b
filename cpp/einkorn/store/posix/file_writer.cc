#include "einkorn/store/posix/file_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/posix/file_calls.h"

namespace einkorn {
namespace {

// Large buffers come aligned to this.
constexpr std::size_t direct_alignment = 4096;
// A smaller file is cheap to cache, and likelier to be read or changed again soon.
constexpr std::size_t least_direct_bytes = std::size_t{1} << 20;
// Unless it is one of a flood, whose fresh pages cost more than the disk does.
constexpr std::size_t least_direct_bytes_in_flood = std::size_t{128} << 10;
constexpr std::size_t largest_piece_bytes = std::size_t{4} << 20;
// Copying fewer bytes costs less than a system call of their own.
constexpr std::size_t least_lone_bytes = 16 << 10;
constexpr int most_pieces_running = 4;
constexpr std::uint64_t most_cached_bytes = std::uint64_t{32} << 20;

std::size_t whole_blocks(std::size_t size) { return size / direct_alignment * direct_alignment; }

// Counts a file, and says whether the process has just written many megabytes of such files.
bool is_in_flood(std::uint64_t size) {
  constexpr std::uint64_t flood_bytes = 32 << 20;
  constexpr std::chrono::milliseconds longest_lull(250);
  static std::atomic<std::chrono::steady_clock::time_point> last;
  static std::atomic<std::uint64_t> bytes;
  const auto now = std::chrono::steady_clock::now();
  if (now - last.exchange(now) > longest_lull) bytes = 0;
  return (bytes += size) > flood_bytes;
}

}  // namespace

FileWriter::~FileWriter() {
  if (!pieces_) return;
  if (process_ != fork_generation()) {
    keep_for_ever(pieces_.release());
    return;
  }
  std::unique_lock lock(pieces_->mutex);
  pieces_->changed.wait(lock, [&] { return pieces_->running == 0; });
}

void FileWriter::expect(std::uint64_t size) {
  expected_ = size;
  is_in_flood_ = will_be_synced_ && size >= least_direct_bytes_in_flood && is_in_flood(size);
}

std::size_t FileWriter::least_direct() const {
  return is_in_flood_ ? least_direct_bytes_in_flood : least_direct_bytes;
}

bool FileWriter::is_large() const {
  return will_be_synced_ && (expected_ == 0 || expected_ >= least_direct());
}

// Pieces grow with a file of unknown size, since a program may have many open.
std::size_t FileWriter::piece_size() const {
  if (expected_ > offset_) return std::min<std::uint64_t>(largest_piece_bytes, expected_ - offset_);
  return std::clamp<std::uint64_t>(std::bit_floor(offset_ / 16), least_direct_bytes,
                                   largest_piece_bytes);
}

void FileWriter::check_process() const {
  if (process_ == fork_generation()) return;
  throw IoError(fmt::format("{} belongs to the process that this one was forked from", path_));
}

void FileWriter::append(std::string_view bytes) {
  check_process();
  if (!is_large()) return write_range(bytes, std::exchange(offset_, offset_ + bytes.size()));
  // A whole file that is aligned already needs no copy, and has nothing to overlap with.
  if (offset_ + filled_ == 0 && bytes.size() >= least_direct() &&
      bytes.size() + largest_piece_bytes > expected_ && expected_ > 0 &&
      reinterpret_cast<std::uintptr_t>(bytes.data()) % direct_alignment == 0) {
    go_direct();
    offset_ = whole_blocks(bytes.size());
    write_range(bytes.substr(0, offset_), 0);
    bytes.remove_prefix(offset_);
  }
  while (!bytes.empty()) {
    if (filled_ > 0 && filled_ == piece_.size()) write_behind();
    if (piece_.empty()) piece_ = Buffer::allocate(piece_size());
    const std::size_t count = std::min(bytes.size(), piece_.size() - filled_);
    std::memcpy(piece_.data() + filled_, bytes.data(), count);
    filled_ += count;
    bytes.remove_prefix(count);
  }
}

void FileWriter::finish() {
  check_process();
  std::string_view rest = piece_.view().substr(0, filled_);
  if (rest.size() >= least_direct()) go_direct();
  if (mode_ == Mode::direct &&
      reinterpret_cast<std::uintptr_t>(rest.data()) % direct_alignment == 0) {
    const std::size_t count = whole_blocks(rest.size());
    write_range(rest.substr(0, count), offset_);
    rest.remove_prefix(count);
    offset_ += count;
  }
  wait_for_pieces(0);
  // The last bytes fill no block. Padding them and cutting the file would take a page too.
  if (mode_ == Mode::direct && !rest.empty()) file_calls().set_direct(file_.number(), false);
  write_range(rest, offset_);
  offset_ += rest.size();
  piece_ = {};
  filled_ = 0;
  if (expected_ != 0 && offset_ != expected_) {
    throw IoError(fmt::format("{} got {} bytes, not the {} announced", path_, offset_, expected_));
  }
  free_pages(1);
}

void FileWriter::go_direct() {
  if (mode_ != Mode::undecided) return;
  mode_ = file_calls().set_direct(file_.number(), true) == 0 ? Mode::direct : Mode::refused;
}

void FileWriter::write_behind() {
  go_direct();
  if (!pieces_) {
    pieces_ = std::make_unique<Pieces>();
    // Writes that lengthen a file wait for each other. A lack of room shows again in those.
    if (expected_ > 2 * largest_piece_bytes && mode_ == Mode::direct) {
      file_calls().reserve(file_.number(), expected_);
    }
  }
  wait_for_pieces(most_pieces_running - 1);
  free_pages(most_cached_bytes);
  {
    const std::lock_guard lock(pieces_->mutex);
    ++pieces_->running;
  }
  const std::uint64_t offset = std::exchange(offset_, offset_ + std::exchange(filled_, 0));
  post_elastic([this, piece = std::exchange(piece_, {}), offset]() mutable {
    std::exception_ptr error;
    try {
      write_range(piece.view(), offset);
    } catch (...) {
      error = capture_error();
    }
    piece = {};
    const std::lock_guard lock(pieces_->mutex);
    if (!pieces_->error) pieces_->error = std::move(error);
    --pieces_->running;
    pieces_->changed.notify_all();
  });
}

void FileWriter::wait_for_pieces(int most) {
  if (!pieces_) return;
  std::unique_lock lock(pieces_->mutex);
  pieces_->changed.wait(lock, [&] { return pieces_->running <= most; });
  if (pieces_->error) std::rethrow_exception(pieces_->error);
}

void FileWriter::write_range(std::string_view bytes, std::uint64_t offset) {
  for (bool may_be_direct = mode_ != Mode::undecided; !bytes.empty();) {
    const ssize_t written = file_calls().write_at(file_.number(), bytes, offset);
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
      offset += static_cast<std::uint64_t>(written);
    } else if (errno == EINVAL && std::exchange(may_be_direct, false)) {
      // Some filesystems take the flag and refuse the write, or want larger blocks.
      file_calls().set_direct(file_.number(), false);
      mode_ = Mode::refused;
    } else if (errno != EINTR) {
      throw_file_error("write", path_);
    }
  }
}

void FileWriter::free_pages(std::uint64_t every) {
  if (mode_ != Mode::refused || offset_ - freed_ < every) return;
  file_.sync(path_);
  file_calls().drop_cached(file_.number());
  freed_ = offset_;
}

void write_whole_file(const Descriptor& file, std::span<const Buffer> parts,
                      const std::string& path, bool will_be_synced) {
  std::uint64_t size = 0;
  for (const Buffer& part : parts) size += part.size();
  FileWriter writer(file, path, will_be_synced);
  writer.expect(size);
  // A shard's chunks are many, and those that it keeps lie side by side in memory.
  std::string gathered;
  for (std::size_t next = 0; next < parts.size();) {
    std::string_view run = parts[next++].view();
    for (; next < parts.size() && parts[next].view().data() == run.end(); ++next) {
      run = {run.data(), run.size() + parts[next].size()};
    }
    const bool is_small = run.size() < least_lone_bytes && parts.size() > 1;
    if (is_small) gathered += run;
    if (!is_small || gathered.size() >= 4 * least_lone_bytes)
      writer.append(std::exchange(gathered, {}));
    if (!is_small) writer.append(run);
  }
  writer.append(gathered);
  writer.finish();
}

}  // namespace einkorn
