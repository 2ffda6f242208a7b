// The part of the machine that this process may count on. Pools and default buffers follow it.
//
// The ranks of a job that run on one host divide its cores and its memory. Their launcher says how
// many they are, in LOCAL_WORLD_SIZE or its like. EINKORN_CORES sets the cores outright.
#pragma once

#include <cstddef>
#include <cstdint>

namespace einkorn {

struct HostShare {
  // The default bound on what a pipeline reads ahead.
  std::size_t read_ahead_bytes() const;

  int cores = 1;
  std::int64_t memory = 0;  // In bytes.
};

// Found on first use, and again after a fork. Any thread may call it.
const HostShare& host_share();

}  // namespace einkorn
