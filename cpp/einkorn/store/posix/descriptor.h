// An open file that closes itself, and the system calls on files, with typed errors.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace einkorn {

class Descriptor {
 public:
  Descriptor() = default;
  // Invalid, with errno set, if the file cannot be opened. If the process has no descriptor left,
  // it waits for one.
  Descriptor(const std::string& path, int flags);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  // `path` is for messages.
  struct stat status(const std::string& path) const;
  void write(std::string_view bytes, const std::string& path) const;
  void sync(const std::string& path) const;

 private:
  int number_ = -1;
};

// Call this after a call has failed. If errno says that the process has no descriptor left, it
// pauses and returns true, or throws an IoError if none has come free for some time.
bool wait_for_descriptor(const std::string& path);

// Calls `step`, which holds several descriptors at once. Where one is lacking, the step is unwound
// and begun again, since threads that each held some and waited for more would wait for ever.
void with_descriptors(const std::function<void()>& step);
// For the point in such a step after which it must not be begun again.
void keep_descriptors();

// Throws the error for errno: "cannot open /a/b: Permission denied".
[[noreturn]] void throw_file_error(const char* action, const std::string& path);

}  // namespace einkorn
