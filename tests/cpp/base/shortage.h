// Makes allocations and the starts of threads fail, on any thread of the test program.
#pragma once

#include <functional>

namespace einkorn {

// A sanitizer replaces the same functions, so under one nothing fails.
bool can_cause_shortage();

// Calls `work`, and fails the allocation of that number, counting from 0. False if it did not get
// so far. `work` must wait for what it starts.
bool fail_allocation(long number, const std::function<void()>& work);

// The same for the start of a thread, and with `lasting` for all later ones. Idle threads would be
// used first, so call it in a new process.
bool fail_thread_start(long number, bool lasting, const std::function<void()>& work);

// The exit code of a child of fork() that returns work(). It is -1 if that crashes or hangs.
int in_new_process(const std::function<int()>& work);

}  // namespace einkorn
