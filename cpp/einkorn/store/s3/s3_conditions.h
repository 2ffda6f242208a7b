// What a server that speaks S3's protocol makes of the conditions of a write. Some ignore them,
// some refuse them, and some want an ETag without its quotes. Any thread may use this.
#pragma once

#include <cstdint>

#include "einkorn/store/s3/s3_service.h"
#include "einkorn/store/store.h"

namespace einkorn::network {

struct S3Conditions {
  enum class Match : std::uint8_t { unchecked, quoted, unquoted };

  // Sets the header for the generation, if the server checks it.
  void add_to(Request& request, const Generation& expected) const;

  bool checks_absence = true;
  Match match = Match::quoted;
};

// Tries the conditions with `put`, which makes an empty object, and removes that. A process does so
// once for each bucket.
S3Conditions learn_s3_conditions(const S3Service& service, const Request& put);

}  // namespace einkorn::network
