#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace einkorn {

// How far a pipeline reads ahead, and on how many threads. It never changes the data.
struct ReadOptions {
  static constexpr int default_threads = 16;
  static ReadOptions inline_reads() { return {0, 0}; }
  bool uses_threads() const { return threads > 0 && buffer_size > 0; }

  // The most calls into the interpreter at once. Native work takes every core, unless this is
  // lowered.
  int threads = default_threads;
  std::int64_t buffer_size = 500;  // In elements.
  // By default it grows with the cores that the process has, from 256 MiB.
  std::optional<std::size_t> buffer_bytes = {};
};

}  // namespace einkorn
