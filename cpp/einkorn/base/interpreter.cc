#include "einkorn/base/interpreter.h"

#include <thread>

namespace einkorn {
namespace {

Interpreter* installed_interpreter = nullptr;

}  // namespace

Interpreter::~Interpreter() = default;

void set_interpreter(Interpreter* interpreter) { installed_interpreter = interpreter; }
Interpreter* current_interpreter() { return installed_interpreter; }

void lock_interpreter() {
  if (installed_interpreter != nullptr) installed_interpreter->lock();
}

void unlock_interpreter() {
  if (installed_interpreter != nullptr) installed_interpreter->unlock();
}

void check_interrupt() {
  if (installed_interpreter != nullptr) installed_interpreter->check_interrupt();
}

InterpreterPause::InterpreterPause()
    : was_locked_(installed_interpreter != nullptr && installed_interpreter->is_locked()) {
  unlock_interpreter();
}

InterpreterPause::~InterpreterPause() { was_locked_ ? lock_interpreter() : unlock_interpreter(); }

void sleep_forever() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace einkorn
