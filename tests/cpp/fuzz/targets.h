// One fuzz target for each parser of ours. `./dev fuzz` runs them under libFuzzer.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace einkorn::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  // Inputs that are accepted, made by einkorn's own writers where it has them.
  std::function<Seeds()> seeds;
  // It may throw an Error, and nothing else. It opens no path or URL that the input names.
  std::function<void(std::string_view)> run;
};
using Targets = std::map<std::string, Target>;

Targets all_targets();
Targets array_targets();
Targets checkpoint_targets();
Targets image_targets();
Targets media_targets();
Targets pipeline_targets();
Targets record_targets();
Targets store_targets();
Targets text_targets();

// Takes the input's first byte, as a choice among `count` things.
std::size_t take_choice(std::string_view& input, std::size_t count);
std::string with_choice(std::size_t choice, std::string_view rest);

}  // namespace einkorn::fuzz
