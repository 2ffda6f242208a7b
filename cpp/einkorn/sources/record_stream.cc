#include "einkorn/sources/record_stream.h"

#include <fmt/core.h>

#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/stream/stride_stream.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/opening.h"

namespace einkorn {
namespace {

// Whether the fault is the server's or the network's, so that the file may be read later.
bool is_outage(const Location& location, const Error& error) {
  return location.store->is_remote() && blame_for(error.kind()) == Blame::outage;
}

class RecordStream final : public Stream {
 public:
  RecordStream(std::shared_ptr<const std::vector<Location>> files, StreamedFormat format,
               std::optional<std::uint32_t> shuffle_seed, const StreamContext& context)
      : files_(std::move(files)),
        format_(std::move(format)),
        has_one_file_(files_->size() <= 1 && format_.one_file_form != nullptr),
        form_(has_one_file_ ? *format_.one_file_form : *format_.form),
        shuffle_seed_(shuffle_seed),
        reseeding_(context.reseeding),
        statistics_(context.statistics),
        closed_(context.closed) {}

  bool next(Item& item) override {
    closed_->throw_if_set();
    const RunContext context{&counted_};
    const double start = context.start_timing();
    while (position_.offset == past_failure || !read(item)) {
      if (file_ + 1 >= std::ssize(*files_)) return false;
      move_to(file_ + 1, {});
    }
    context.record(format_.name, Needs::blocking, start, {&item, 1}, item.error ? 1 : 0);
    statistics_->absorb(counted_);
    return true;
  }

  State state() override {
    const auto [offset, line] = position_;
    if (format_.counts_lines) return form_.make(file_, offset, line);
    return has_one_file_ ? form_.make(offset) : form_.make(file_, offset);
  }

  void restore(const State& state) override {
    const std::int64_t last = std::max<std::int64_t>(std::ssize(*files_) - 1, 0);
    move_to(has_one_file_ ? 0 : form_.integer(state, "file_index", last),
            {form_.integer(state, "reader_offset", infinite_size),
             format_.counts_lines ? form_.integer(state, "line") : 0});
  }

  void start() override {}
  void close() override {
    scanner_.reset();
    pinned_.reset();
  }

 private:
  // The offset once the rest of a file has been given up.
  static constexpr std::int64_t past_failure = infinite_size;

  void move_to(std::int64_t file, FilePosition position) {
    scanner_.reset();
    file_ = file;
    position_ = position;
  }

  // The file whose turn it is.
  const Location& find_location() {
    auto number = static_cast<std::uint64_t>(file_);
    if (shuffle_seed_) {
      number = Permutation(files_->size() - 1, salted(*shuffle_seed_, reseeding_().order))(number);
    }
    if (&(*files_)[number] != location_) pinned_.reset();
    location_ = &(*files_)[number];
    return *location_;
  }

  // False at the end of the file.
  bool read(Item& item) {
    if (files_->empty()) return false;
    const Location& location = scanner_ ? *location_ : find_location();
    bool is_passed = false;
    try {
      // After any exception, it is made anew.
      auto scanner = std::move(scanner_);
      if (!pinned_) pinned_ = std::make_shared<PinnedFile>(location);
      if (!scanner) scanner = format_.open(pinned_, position_);
      is_passed = scanner->advance();
      position_ = scanner->position();
      scanner_ = std::move(scanner);
      if (!is_passed) return false;
      item.value = scanner_->decode();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) throw;
      try {
        throw_error(error.kind(), fmt::format("{}: cannot read {}: {}", format_.name,
                                              location.describe(), error.what()));
      } catch (const Error&) {
        // As an item it would take a record's place, and a shard by stride would lose its step.
        if (is_outage(location, error)) throw;
        item.extent = is_passed ? ErrorExtent::element : ErrorExtent::rest;
        if (!is_passed) position_.offset = past_failure;
        item.error = std::current_exception();
      }
    }
    return true;
  }

  std::shared_ptr<const std::vector<Location>> files_;
  StreamedFormat format_;
  bool has_one_file_;
  const StateForm& form_;
  std::optional<std::uint32_t> shuffle_seed_;
  std::function<Reseeding()> reseeding_;
  std::shared_ptr<Statistics> statistics_;
  std::shared_ptr<CloseFlag> closed_;
  LocalStatistics counted_;
  std::int64_t file_ = 0;
  FilePosition position_;
  const Location* location_ = nullptr;
  std::shared_ptr<const PinnedFile> pinned_;  // So that it goes on in the same version.
  std::unique_ptr<RecordScanner> scanner_;
};

std::string fingerprint_of_ends(const std::vector<Location>& files) {
  if (files.empty()) return {};
  const PinnedFile first(files.front());
  const PinnedFile last(files.back());
  return fingerprint_of_files(std::vector<FilePart>{{&first}, {files.size() > 1 ? &last : &first}});
}

}  // namespace

StreamStagePtr record_stream_stage(StageArguments& given, const StreamedFormat& format,
                                   std::optional<std::uint32_t> shuffle_seed) {
  const std::vector<Location> all = find_all_files(given, format.name);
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
  StreamTraits traits{.read_options = {}};
  if (shuffle_seed) {
    traits.seeds.add_shuffle();
    digest.add(std::uint64_t{1} << 32 | *shuffle_seed);
  }
  const StreamStagePtr stage = make_stream_stage(
      {.parents = {},
       .open =
           [files, format, shuffle_seed](const StreamContext& context) {
             return std::make_unique<RecordStream>(files, format, shuffle_seed, context);
           },
       .order = fmt::format("{}(files={} of {}, {})", given.owner(), files->size(), all.size(),
                            digest.text()),
       .traits = traits,
       .list_fingerprints =
           [files](OrderLines& found) { found.push_back(fingerprint_of_ends(*files)); }});
  return shard_by_stride(stage, std::span(shards).subspan(by_files));
}

}  // namespace einkorn
