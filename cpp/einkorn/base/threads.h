// The threads that pipelines and arrays share. They start on first use, and again after a fork.
// Any thread may call these functions. Posted work must not throw.
#pragma once

#include <cstddef>
#include <functional>

namespace einkorn {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int core_count();

// Runs `work` on the compute pool, which has a thread for each core. The work must neither block
// nor take the host's lock.
void post_compute(std::function<void()> work);

// Runs `work` at once on an elastic thread: an idle one, or else a new one. For calls into the
// host and calls that block. The caller bounds how many it posts at a time.
void post_elastic(std::function<void()> work);

// Calls `body` for 0..count-1, on this thread and on idle threads of the compute pool, and returns
// when all are done. After an exception no more calls start, and the first is thrown here.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace einkorn
