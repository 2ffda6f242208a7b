// How a long copy is to be made, and how far it has come.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

namespace einkorn::arrays {

// Any thread may look at it while the work runs.
struct CopyProgress {
  std::atomic<double> total_bytes{0};
  std::atomic<double> done_bytes{0};
  // The steps from the first on that are stored. The same work always has the same steps, and skips
  // those that this counts when it begins.
  std::atomic<std::int64_t> steps{0};
};

struct CopyOptions {
  // One block is held even if it has more. Zero stands for default_read_ahead_bytes().
  double memory_bytes = 0;
  // The folder of the temporary file. By default it is on the target's filesystem.
  std::string temporary{};
  // Otherwise some chunks are decoded again, if that spares a second pass.
  bool decodes_once = false;
  // Whether to list the chunks, and pass over where neither array has any.
  bool skips_gaps = false;
  // Whether the target has only what an earlier run of the same work wrote. Skipping steps needs
  // it.
  bool target_is_new = false;
  std::shared_ptr<CopyProgress> progress = std::make_shared<CopyProgress>();
};

}  // namespace einkorn::arrays
