// The records of TFRecord files in order. The files may be compressed. A damaged payload fails its
// record. If a server fails, next throws, and can be called again for the same record. After any
// other failure, the stream goes on at the next file.
#include <fmt/core.h>

#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/stride_stream.h"
#include "einkorn/record/tfrecord/scanner.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/store/open/pattern.h"

namespace einkorn {
namespace {

constexpr std::string_view tfrecord_stream_name = "TFRecordIterDataset";
const StateForm one_file_form(tfrecord_stream_name, {"reader_offset"});
const StateForm many_files_form(tfrecord_stream_name, {"file_index", "reader_offset"});

// Whether the fault is the server's or the network's, so that the file may be read later.
bool is_outage(const Location& location, const Error& error) {
  return location.store->is_remote() && blame_for(error.kind()) == Blame::outage;
}

class TFRecordStream final : public Stream {
 public:
  TFRecordStream(std::shared_ptr<const std::vector<Location>> files, const StreamContext& context)
      : files_(std::move(files)), statistics_(context.statistics), closed_(context.closed) {}

  bool next(Item& item) override {
    closed_->throw_if_set();
    const RunContext context{&counted_};
    const double start = context.start_timing();
    while (offset_ == past_failure || !read(item)) {
      if (file_ + 1 >= std::ssize(*files_)) return false;
      move_to(file_ + 1, 0);
    }
    context.record(tfrecord_stream_name, Needs::blocking, start, {&item, 1}, item.error ? 1 : 0);
    statistics_->absorb(counted_);
    return true;
  }

  State state() override {
    return files_->size() > 1 ? many_files_form.make(file_, offset_) : one_file_form.make(offset_);
  }

  void restore(const State& state) override {
    if (files_->size() <= 1)
      return move_to(0, one_file_form.integer(state, "reader_offset", infinite_size));
    move_to(many_files_form.integer(state, "file_index", std::ssize(*files_) - 1),
            many_files_form.integer(state, "reader_offset", infinite_size));
  }

  void start() override {}
  void close() override {
    scanner_.reset();
    pinned_.reset();
  }

 private:
  // The offset once the rest of a file has been given up.
  static constexpr std::int64_t past_failure = infinite_size;

  void move_to(std::int64_t file, std::int64_t offset) {
    scanner_.reset();
    if (file != file_) pinned_.reset();
    file_ = file;
    offset_ = offset;
  }

  // False at the end of the file.
  bool read(Item& item) {
    if (files_->empty()) return false;
    const Location& location = (*files_)[static_cast<std::size_t>(file_)];
    const auto offset = static_cast<std::uint64_t>(offset_);
    std::optional<Buffer> rest;
    try {
      // After any exception, it is made anew.
      auto scanner = std::move(scanner_);
      if (!pinned_) pinned_ = std::make_shared<PinnedFile>(location);
      if (!scanner) scanner = std::make_unique<tfrecord::Scanner>(pinned_, offset);
      rest = scanner->next();
      offset_ = static_cast<std::int64_t>(scanner->offset());
      scanner_ = std::move(scanner);
      if (!rest) return false;
      tfrecord::check_payload(rest->view(), offset);
      item.value = Bytes{rest->slice(0, rest->size() - 4)};
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) throw;
      try {
        throw_error(error.kind(), fmt::format("{}: cannot read {}: {}", tfrecord_stream_name,
                                              location.describe(), error.what()));
      } catch (const Error&) {
        // As an item it would take a record's place, and a shard by stride would lose its step.
        if (is_outage(location, error)) throw;
        item.extent = rest ? ErrorExtent::element : ErrorExtent::rest;
        if (!rest) offset_ = past_failure;
        item.error = std::current_exception();
      }
    }
    return true;
  }

  std::shared_ptr<const std::vector<Location>> files_;
  std::shared_ptr<Statistics> statistics_;
  std::shared_ptr<CloseFlag> closed_;
  LocalStatistics counted_;
  std::int64_t file_ = 0;
  std::int64_t offset_ = 0;
  std::shared_ptr<const PinnedFile> pinned_;  // So that it goes on in the same version.
  std::unique_ptr<tfrecord::Scanner> scanner_;
};

std::string fingerprint_of_ends(const std::vector<Location>& files) {
  if (files.empty()) return {};
  const PinnedFile first(files.front());
  const PinnedFile last(files.back());
  return fingerprint_of_files(std::vector<FilePart>{{&first}, {files.size() > 1 ? &last : &first}});
}

StreamStagePtr build_tfrecord_stream(StageArguments& given) {
  std::vector<Location> all;
  for (const std::string& name : given.get<std::vector<std::string>>("paths")) {
    for (Location& location : expand_pattern(name)) all.push_back(std::move(location));
  }
  const std::vector<Shard> shards = given.shards();
  const std::size_t by_files = count_shards_by_parts(std::ssize(all), shards);
  std::size_t first = 0;
  std::size_t step = 1;
  for (std::size_t i = 0; i < by_files; ++i) {
    first += static_cast<std::size_t>(shards[i].index) * step;
    step *= static_cast<std::size_t>(shards[i].count);
  }
  const auto files = std::make_shared<std::vector<Location>>();
  Digest digest;
  for (std::size_t number = first; number < all.size(); number += step) {
    files->push_back(all[number]);
    digest.add(number);
  }
  const StreamStagePtr stage =
      make_stream_stage({.parents = {},
                         .open =
                             [files](const StreamContext& context) {
                               return std::make_unique<TFRecordStream>(files, context);
                             },
                         .order = fmt::format("tfrecord(files={} of {}, {})", files->size(),
                                              all.size(), digest.text()),
                         .traits = StreamTraits{.read_options = {}},
                         .list_fingerprints =
                             [files](std::vector<std::string>& found) {
                               found.push_back(fingerprint_of_ends(*files));
                             }});
  return shard_by_stride(stage, std::span(shards).subspan(by_files));
}

const Registered tfrecord_stream =
    stream_stage("tfrecord", {some_paths(), source_shards()}, build_tfrecord_stream)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy)
        .printed_as("TFRecordIterDataset");

}  // namespace
}  // namespace einkorn
