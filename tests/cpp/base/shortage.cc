#include "base/shortage.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define EINKORN_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define EINKORN_SANITIZED
#endif
#endif

namespace einkorn {
namespace {

class Countdown {
 public:
  bool run(long number, bool lasting, const std::function<void()>& work) {
    left_ = number;
    lasting_ = lasting;
    running_ = true;
    try {
      work();
    } catch (...) {
      running_ = false;
      throw;
    }
    running_ = false;
    return left_ < 0;
  }

  [[maybe_unused]] bool fails() {
    if (!running_) return false;
    const long left = left_--;
    return left == 0 || (left < 0 && lasting_);
  }

 private:
  std::atomic<bool> running_{false};
  std::atomic<bool> lasting_{false};
  std::atomic<long> left_{0};
};

constinit Countdown allocation_countdown;
constinit Countdown thread_countdown;

}  // namespace

bool can_cause_shortage() {
#ifdef EINKORN_SANITIZED
  return false;
#else
  return true;
#endif
}

bool fail_allocation(long number, const std::function<void()>& work) {
  return allocation_countdown.run(number, false, work);
}

bool fail_thread_start(long number, bool lasting, const std::function<void()>& work) {
  return thread_countdown.run(number, lasting, work);
}

int in_new_process(const std::function<int()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    [&]() noexcept { _exit(work()); }();
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace einkorn

#ifndef EINKORN_SANITIZED
#pragma GCC visibility push(default)

void* operator new(std::size_t size) {
  void* memory = einkorn::allocation_countdown.fails() ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*start)(void*), void* argument) noexcept {
  if (einkorn::thread_countdown.fails()) return EAGAIN;
  const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, start, argument);
}

#pragma GCC visibility pop
#endif
