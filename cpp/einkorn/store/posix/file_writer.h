// Fills a new file from its start. One thread at a time may use one.
//
// The bulk of a large file that is to be synced goes past the page cache, from reused buffers,
// since fresh pages can cost more than the disk does. Where a filesystem refuses that, the file is
// synced as it grows, and its pages are freed for the next write.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <span>

#include "einkorn/base/buffer.h"
#include "einkorn/base/fork.h"
#include "einkorn/store/posix/descriptor.h"

namespace einkorn {

class FileWriter {
 public:
  // `file` is empty, and must outlive it. `path` is for messages.
  FileWriter(const Descriptor& file, std::string path, bool will_be_synced)
      : file_(file), path_(std::move(path)), will_be_synced_(will_be_synced) {}
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  // Exactly so many bytes will come. Call it first, if at all.
  void expect(std::uint64_t size);
  // The bytes may change once it returns. It may throw the error of an earlier call's bytes.
  void append(std::string_view bytes);
  // Returns once all has been written. The caller then syncs the file.
  void finish();

 private:
  enum class Mode : std::uint8_t { undecided, direct, refused };

  void check_process() const;
  std::size_t least_direct() const;
  bool is_large() const;
  std::size_t piece_size() const;
  void go_direct();
  void write_behind();
  void wait_for_pieces(int most);
  void write_range(std::string_view bytes, std::uint64_t offset);
  void free_pages(std::uint64_t every);

  const Descriptor& file_;
  std::string path_;
  bool will_be_synced_;
  bool is_in_flood_ = false;
  std::uint64_t expected_ = 0;
  std::uint64_t offset_ = 0;  // Of the piece.
  std::uint64_t freed_ = 0;
  Buffer piece_;
  std::size_t filled_ = 0;
  std::atomic<Mode> mode_{Mode::undecided};
  std::uint64_t process_ = fork_generation();

  // A child of fork() abandons it, since its lock may be held.
  struct Pieces {
    std::mutex mutex;
    std::condition_variable changed;
    int running = 0;
    std::exception_ptr error;
  };
  std::unique_ptr<Pieces> pieces_;
};

void write_whole_file(const Descriptor& file, std::span<const Buffer> parts,
                      const std::string& path, bool will_be_synced);

}  // namespace einkorn
