// Knows whether any thread is working for a pipeline, so that the process can end cleanly.
#pragma once

namespace einkorn {

// Counts the thread as working for as long as it lives.
class Activity {
 public:
  Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();
};

// Call it after closing the iterators. An interpreter that shuts down under a thread in another
// library's native code can abort the process, so this waits up to a few seconds for threads that
// are computing. It hardly waits for ones that are blocked, which may be so for good.
void wait_for_activity_to_end();

}  // namespace einkorn
