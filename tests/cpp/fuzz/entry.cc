// What libFuzzer calls. $EINKORN_FUZZ_TARGET names the target; without it, they are listed.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "einkorn/base/error.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

Target chosen_target;

}  // namespace

Targets all_targets() {
  Targets all;
  for (Targets some : {array_targets(), checkpoint_targets(), image_targets(), media_targets(),
                       pipeline_targets(), record_targets(), store_targets(), text_targets()}) {
    all.merge(some);
  }
  return all;
}

std::size_t take_choice(std::string_view& input, std::size_t count) {
  if (input.empty()) throw InvalidArgumentError("there is no input");
  const std::size_t choice = static_cast<std::uint8_t>(input[0]) % count;
  input.remove_prefix(1);
  return choice;
}

std::string with_choice(std::size_t choice, std::string_view rest) {
  return static_cast<char>(choice) + std::string(rest);
}

// Writes the seeds into the corpus, which is the first argument.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const char* name = std::getenv("EINKORN_FUZZ_TARGET");
  const Targets targets = all_targets();
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& [each, target] : targets) std::cout << each << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  chosen_target = targets.at(name);
  if (*count < 2 || !std::filesystem::is_directory((*arguments)[1])) return 0;
  int number = 0;
  for (const std::string& seed : chosen_target.seeds()) {
    std::ofstream((*arguments)[1] + ("/seed-" + std::to_string(number++))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  try {
    chosen_target.run({bytes, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace einkorn::fuzz
