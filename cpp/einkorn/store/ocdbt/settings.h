// What an OCDBT store's spec says, besides where it is. A wrong member is an InvalidArgumentError.
#pragma once

#include "einkorn/json/members.h"
#include "einkorn/store/ocdbt/tree_writer.h"

namespace einkorn::ocdbt {

// The defaults, with the members of a spec's "config" in their places, and else a random UUID.
Config config_from_json(const Json& json);
Json config_to_json(const Config& config);
FileOptions file_options_of(const Json& spec);

// A spec's "version": a generation, or a time in RFC 3339, which stands for the last by then.
struct VersionChoice {
  static std::optional<VersionChoice> from_json(const Json& json);

  bool is_time;
  std::uint64_t number;
};

}  // namespace einkorn::ocdbt
