// WebDataset's samples: each is a run of members whose paths are the same up to the first dot of
// their last part. Errors give the cause, and not the archive.
#pragma once

#include <vector>

#include "einkorn/base/element.h"
#include "einkorn/record/cached_index.h"
#include "einkorn/record/tar/members.h"

namespace einkorn::tar {

struct MemberName {
  // Nothing for a member that belongs to no sample: one that is hidden, has no dot, or is at or
  // under a "__name__".
  static std::optional<MemberName> of(std::string_view path);

  std::string_view key;
  std::string field;  // In lower case.
};

// Makes {"__key__": str, field: bytes} of a sample's members. It serves one thread, for any number
// of samples.
class SampleBuilder {
 public:
  // With `fields`, a sample has just those, and None for each that it lacks.
  explicit SampleBuilder(std::optional<std::vector<std::string>> fields);

  bool wants(const std::string& field) const;
  void begin(std::string_view key);
  // `input` is at the member's bytes.
  void add(const std::string& field, const Member& member, Input& input);
  // Throws if a field came twice, was a hard link or was too large.
  Element finish();

 private:
  bool has_fixed_fields_;
  std::vector<std::string> names_{"__key__"};
  std::vector<Element> values_;
  ValueArena memory_;
  Keys last_keys_;
  std::optional<Error> fault_;
};

// For each sample, the two offsets between which its wanted members lie.
IndexTable load_index(const std::shared_ptr<const PinnedFile>& file, const SampleBuilder& chosen,
                      IndexKey key);
// Reads the sample of two such offsets.
Element read_sample(std::string_view bytes, std::uint64_t offset, SampleBuilder& builder);

}  // namespace einkorn::tar
