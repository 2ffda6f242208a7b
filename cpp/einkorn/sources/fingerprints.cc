#include "einkorn/sources/fingerprints.h"

#include <algorithm>
#include <functional>

#include "einkorn/base/blame.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/codec/digest.h"
#include "einkorn/pipeline/state/state.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

std::string digest_unless_unreadable(const std::function<void(Digest&)>& add_sample) {
  unlock_interpreter();
  Digest digest;
  try {
    add_sample(digest);
  } catch (const Error& error) {
    if (blame_for(error.kind()) == Blame::interrupt) throw;
    return {};
  }
  return digest.text();
}

constexpr std::size_t sampled_rows = 3;

// A stretch from the middle of the first, the middle or the last row, since edges are often blank.
std::uint64_t sample_row(const ChunkedArray& array, std::size_t which) {
  constexpr std::int64_t longest = 64;
  arrays::Indices begin = array.shape();
  for (std::int64_t& position : begin) position /= 2;
  begin[0] = (array.shape()[0] - 1) / 2 * static_cast<std::int64_t>(which);
  arrays::Indices sizes(begin.size(), 1);
  sizes.back() = std::min(longest, array.shape().back() - begin.back());
  const Tensor sample = Tensor::allocate(array.dtype(), Shape(sizes));
  array.read(begin, sample);
  return short_digest(sample.buffer.view());
}

}  // namespace

std::string fingerprint_of_files(std::span<const FilePart> parts) {
  return digest_unless_unreadable([&](Digest& digest) {
    const auto late = std::ranges::count_if(parts, &FilePart::is_late);
    std::int64_t seen = 0;
    for (const FilePart& part : parts) {
      digest.add(static_cast<std::uint64_t>(part.first_record));
      if (part.is_late) ++seen;
      if (!part.is_late || seen == 1 || seen == late) digest.add(part.file->fingerprint());
    }
  });
}

std::string fingerprint_of_arrays(std::span<const ChunkedArray> arrays) {
  std::vector<const ChunkedArray*> stored;
  for (const ChunkedArray& array : arrays) {
    if (array.is_stored() && std::ranges::count(array.shape(), 0) == 0) stored.push_back(&array);
  }
  if (stored.empty()) return {};
  return digest_unless_unreadable([&](Digest& digest) {
    constexpr int reads_at_once = 8;
    std::vector<std::uint64_t> samples(stored.size() * sampled_rows);
    awaiting_for(samples.size(), reads_at_once, [&](std::size_t i) {
      samples[i] = sample_row(*stored[i / sampled_rows], i % sampled_rows);
    });
    // The order of a dict's keys is no part of the data.
    std::ranges::sort(samples);
    for (const std::uint64_t sample : samples) digest.add(sample);
  });
}

}  // namespace einkorn
