#include "einkorn/sources/files/whole_files.h"

#include <deque>

#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/runs.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

constexpr std::uint64_t max_whole_file_bytes = std::uint64_t{4} << 30;

Buffer contents_of(const ObjectPtr& file) {
  if (file->size() > max_whole_file_bytes) throw LimitExceededError("it is over 4 GiB");
  // A store may lend its own memory, but nobody writes to bytes.
  return file->read(0, file->size());
}

// Those that have been started and not yet taken. It cancels them when it goes.
struct FileRequests {
  ~FileRequests() {
    for (const Future<ObjectPtr>& request : waiting) request.state()->cancel();
  }
  std::deque<Future<ObjectPtr>> waiting;
};

}  // namespace

void WholeFileSource::read(std::span<RecordRead> reads) const {
  const ReadHint whole{.part = ReadHint::Part::whole, .size = 16 << 20, .expected_size = 128 << 10};
  for_each_file(reads, whole, [&](std::int64_t record, const ObjectPtr& file) {
    return make_record(record, contents_of(file));
  });
}

void WholeFileSource::for_each_file(
    std::span<RecordRead> reads, const ReadHint& hint,
    const std::function<Element(std::int64_t, const ObjectPtr&)>& make) const {
  const std::size_t ahead = wants_long_runs() ? 64 : 0;
  FileRequests requests;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    while (requests.waiting.size() < std::min(ahead, reads.size() - i)) {
      const auto [store, key] = location_of(reads[i + requests.waiting.size()].record);
      requests.waiting.push_back(store->start_open(key, hint));
    }
    try {
      ObjectPtr file;
      if (requests.waiting.empty()) {
        const auto [store, key] = location_of(reads[i].record);
        file = store->open(key);
      } else {
        const Future<ObjectPtr> request = requests.waiting.front();
        requests.waiting.pop_front();
        file = await(request);
      }
      if (!file) throw NotFoundError("there is no such file");
      *reads[i].value = make(reads[i].record, file);
    } catch (...) {
      fail_reads(*this, reads.subspan(i, 1));
    }
  }
}

std::string WholeFileSource::sample_contents() const {
  if (size() == 0) return {};
  const PinnedFile first(location_of(0));
  const PinnedFile middle(location_of(size() / 2));
  const PinnedFile last(location_of(size() - 1));
  return fingerprint_of_files(std::vector<FilePart>{{&first}, {&middle}, {&last}});
}

}  // namespace einkorn
