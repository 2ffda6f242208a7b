// Writes that the process answers for when it ends. It waits for those that are running, prints the
// errors that nobody has seen, and then exits with 1 where it would have exited with 0. A child of
// fork() answers only for its own. Any thread may call these functions.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "einkorn/base/future.h"

namespace einkorn {

// `whole` is the commit of the transaction that the write is in. If that fails or is aborted, the
// write was not to land, and its own error does not count.
void track_write(const std::shared_ptr<FutureState>& write,
                 std::shared_ptr<FutureState> whole = nullptr);

// For FutureState::see_error.
void forget_failure(const FutureState& write);

// Lets Ctrl-C through.
void wait_for_tracked_writes();

// For an interpreter that is about to shut down. `describe` puts the errors into words while it can
// still run. What other threads begin after this is cut off with them, and does not count.
void prepare_exit_report(const std::function<std::string(const std::exception_ptr&)>& describe);

// Waits for the writes, and prints the errors that have been neither seen nor printed. Returns
// whether there has been any. exit() calls this.
bool report_failed_writes();

}  // namespace einkorn
