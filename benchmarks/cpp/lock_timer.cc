// For LD_PRELOAD. It adds up the CPU time for which the threads other than the first hold a mutex.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace {

std::atomic<std::int64_t> held_nanoseconds{0};
thread_local int held_mutexes = 0;
thread_local std::int64_t held_since = 0;
thread_local const bool is_counted = gettid() != getpid();

std::int64_t thread_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

int after_locking(int result) {
  if (is_counted && held_mutexes++ == 0) held_since = thread_nanoseconds();
  return result;
}

void before_unlocking() {
  if (held_mutexes == 0 || --held_mutexes > 0) return;
  const std::int64_t end = thread_nanoseconds();
  const std::int64_t clock_cost = thread_nanoseconds() - end;
  held_nanoseconds += end - held_since - clock_cost;
}

}  // namespace

#define ORIGINAL(name) \
  static const auto original = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" {

double seconds_under_locks() { return static_cast<double>(held_nanoseconds) * 1e-9; }

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  ORIGINAL(pthread_mutex_lock);
  return after_locking(original(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  ORIGINAL(pthread_mutex_unlock);
  before_unlocking();
  return original(mutex);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  ORIGINAL(pthread_cond_wait);
  before_unlocking();
  return after_locking(original(condition, mutex));
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* end) {
  ORIGINAL(pthread_cond_timedwait);
  before_unlocking();
  return after_locking(original(condition, mutex, end));
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* end) {
  ORIGINAL(pthread_cond_clockwait);
  before_unlocking();
  return after_locking(original(condition, mutex, clock, end));
}
}
