// What Source::fingerprint gives for files and for chunked arrays. States store the results, so the
// same data must always give the same one.
//
// A result is empty if the data cannot be read, since a job in an outage must still save its state.
#pragma once

#include <span>
#include <string>

#include "einkorn/record/pinned_file.h"
#include "einkorn/sources/chunked_array.h"

namespace einkorn {

struct FilePart {
  const PinnedFile* file;
  std::int64_t first_record = 0;
  // It is opened only when it is read. Of such files, the first and the last are sampled.
  bool is_late = false;
};
std::string fingerprint_of_files(std::span<const FilePart> parts);

// Views that are computed, and arrays in memory, are passed over.
std::string fingerprint_of_arrays(std::span<const ChunkedArray> arrays);

}  // namespace einkorn
