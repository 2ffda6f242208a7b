// The interpreter that embeds the library, if there is one. Without one these calls do
// nothing.
//
// The interpreter's lock (Python's GIL) is held lazily. Code that needs it calls lock_interpreter()
// and leaves it held; code about to compute or wait calls unlock_interpreter(). So consecutive
// Python stages share one hold, and a call that finds its result ready never lets go. Calls from
// the interpreter take the lock again before they return. Never call lock_interpreter() while
// holding a mutex.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <string>

namespace einkorn {

class Element;

class Interpreter {
 public:
  virtual ~Interpreter();
  // Both do nothing if the thread is in that state already.
  virtual void lock() = 0;
  virtual void unlock() = 0;
  virtual bool is_locked() = 0;
  // Throws if the user has interrupted this thread. Leaves the lock as it was.
  virtual void check_interrupt() = 0;
  // Stacks values that are opaque, or of unlike kinds, by the interpreter's rules.
  virtual Element stack(std::span<Element* const> values) = 0;
  // The List of the rows of a batch that has opaque parts.
  virtual Element unstack(const Element& batch) = 0;
  virtual void warn(const std::string& message) = 0;
};

// The interpreter must live as long as the process.
void set_interpreter(Interpreter* interpreter);
Interpreter* current_interpreter();

void lock_interpreter();
void unlock_interpreter();
void check_interrupt();

// Lets go of the interpreter's lock, and when it goes leaves the lock as it found it.
class InterpreterPause {
 public:
  InterpreterPause();
  InterpreterPause(const InterpreterPause&) = delete;
  InterpreterPause& operator=(const InterpreterPause&) = delete;
  ~InterpreterPause();

 private:
  bool was_locked_;
};

// For a thread that must not run on, because the interpreter is shutting down.
[[noreturn]] void sleep_forever();

// Waits until `ready()`, without the interpreter's lock, and lets Ctrl-C through as an exception.
template <typename Ready>
void wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        Ready ready) {
  if (ready()) return;
  unlock_interpreter();
  while (!changed.wait_for(lock, std::chrono::milliseconds(50), ready)) {
    lock.unlock();
    check_interrupt();
    lock.lock();
  }
}

}  // namespace einkorn
