// The files under memory that someone else has mapped. Any thread may use them.
//
// A map keeps its bytes if its file is removed or replaced, but not if it is written over.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "einkorn/pipeline/core/source.h"

namespace einkorn {

class MappedFiles {
 public:
  MappedFiles() = default;
  explicit MappedFiles(const std::vector<std::string>& paths);

  // If one has been written over, it gives the reads a ConflictError and returns false. Of many
  // files, each call looks at a few. Call it before reading, since a map that was cut is fatal.
  bool check(const Source& source, std::span<const RecordRead> reads) const;

 private:
  struct Watch;

  void refuse_changes() const;

  std::shared_ptr<Watch> watch_;
};

}  // namespace einkorn
