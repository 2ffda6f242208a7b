#include "einkorn/base/entropy.h"

#include <fmt/core.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "einkorn/base/interpreter.h"

namespace einkorn {
namespace {

// A generator with a state would repeat itself in a child of fork().
std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) == 0) return bits;
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

}  // namespace

std::string random_name() { return fmt::format("{:016x}", random_bits()); }

void back_off(int attempt) {
  check_interrupt();
  const unsigned longest = 100U << std::min(attempt, 9);
  std::this_thread::sleep_for(std::chrono::microseconds(random_bits() % longest));
}

void poll_pause(int attempt) { back_off(std::min(attempt / 2, 5)); }

}  // namespace einkorn
