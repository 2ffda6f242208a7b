#include "einkorn/array/core/copy_steps.h"

#include "einkorn/array/core/driver.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// The rest of the memory is left for threads' stacks, codecs' states and freed buffers.
constexpr double share_of_steps = 0.8;

}  // namespace

CopySteps::CopySteps(CopyOptions options, const FutureState& task)
    : options_(std::move(options)), task_(task), first_(options_.progress->steps) {
  if (options_.memory_bytes <= 0)
    options_.memory_bytes = static_cast<double>(default_read_ahead_bytes());
}

void CopySteps::run(const std::function<void()>& plan, double held) {
  memory_ = held;
  std::exception_ptr error;
  try {
    plan();
  } catch (...) {
    error = capture_error();
  }
  unlock_interpreter();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return running_ == 0; });
  if (error_ || error) std::rethrow_exception(error_ ? error_ : error);
}

Future<Done> CopySteps::add(Step step) {
  const Future<Done> done;
  const std::int64_t number = step.counts ? next_++ : -1;
  if (step.counts && number < first_) {
    options_.progress->done_bytes += step.bytes;
    done.state()->set_value(Done());
    return done;
  }
  const auto shared = std::make_shared<Step>(std::move(step));
  unlock_interpreter();
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      return running_ == 0 || (running_ < 2 * core_count() + 2 &&
                               memory_ + shared->memory <= share_of_steps * options_.memory_bytes);
    });
    if (error_) std::rethrow_exception(error_);
    check_cancelled(&task_);
    ++running_;
    memory_ += shared->memory;
  }
  post_elastic([this, shared, number, done] {
    std::exception_ptr error;
    try {
      std::exchange(shared->work, nullptr)();
    } catch (...) {
      error = capture_error();
    }
    unlock_interpreter();
    error ? done.state()->set_error(error) : done.state()->set_value(Done());
    finish(*shared, number, error);
  });
  return done;
}

void CopySteps::finish(const Step& step, std::int64_t number, const std::exception_ptr& error) {
  CopyProgress& progress = *options_.progress;
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = error;
  try {
    if (!error && step.counts) stored_early_.insert(number);
  } catch (const std::bad_alloc&) {
    error_ = std::current_exception();
  }
  while (stored_early_.erase(progress.steps) > 0) ++progress.steps;
  progress.done_bytes += step.bytes;
  memory_ -= step.memory;
  --running_;
  changed_.notify_all();
}

}  // namespace einkorn::arrays
