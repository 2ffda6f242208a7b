// Lets a test case see a machine with more cores than this one has.
#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "einkorn/base/threads.h"

namespace einkorn {

// True in a process that has that many cores. Any other runs the current case in such a process,
// checks that it passes, and gets false. The case's name must have no comma and no quote.
inline bool runs_on_cores(int cores) {
  if (core_count() == cores) return true;
  REQUIRE(std::getenv("EINKORN_CORES") == nullptr);
  const std::string command = fmt::format("EINKORN_CORES={} '{}' --minimal '--test-case={}'", cores,
                                          std::filesystem::read_symlink("/proc/self/exe").string(),
                                          doctest::getContextOptions()->currentTest->m_name);
  CHECK(std::system(command.c_str()) == 0);  // NOLINT(cert-env33-c): it runs this very program.
  return false;
}

}  // namespace einkorn
