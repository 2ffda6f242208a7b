// The documents of token files. It knows their lengths, and reads any part of one alone.
#include <fmt/core.h>

#include <map>

#include "einkorn/pipeline/map/lengths.h"
#include "einkorn/record/file_stream.h"
#include "einkorn/record/format.h"
#include "einkorn/record/tokens/megatron.h"
#include "einkorn/record/tokens/token_file.h"
#include "einkorn/sources/extents.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/record_files.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

constexpr std::uint64_t max_token_record_bytes = std::uint64_t{4} << 30;

// A glob may match both files of a pair.
std::vector<Location> once_for_each_pair(const std::vector<Location>& files) {
  std::map<std::string, std::string> first_names;
  std::vector<Location> kept;
  for (const Location& file : files) {
    const std::string name = file.describe();
    if (first_names.try_emplace(tokens::megatron_stem(name), name).first->second == name)
      kept.push_back(file);
  }
  return kept;
}

class TokenSource final : public RecordFileSource, public HasTokens {
 public:
  explicit TokenSource(Parameters& given) {
    const tokens::TokenOptions options{given.get<std::optional<DType>>("dtype"),
                                       given.get<std::optional<std::int64_t>>("eos"),
                                       index_folder_in(given)};
    if (!is_integer(options.dtype.value_or(DType::int32))) {
      given.refuse("dtype", "that of an integer", make_value(options.dtype));
    }
    const std::vector<Location> locations = once_for_each_pair(find_all_files(given, name()));
    files_.resize(locations.size());
    open_each(name(), locations, [&](std::size_t i) {
      files_[i] = std::make_unique<tokens::TokenFile>(locations[i], options);
      // So that a state takes no requests.
      for (const FilePart& part : parts_of(*files_[i])) part.file->fingerprint();
    });
    std::vector<const PinnedFile*> data;
    for (const auto& file : files_) {
      add_part({&file->data()}, static_cast<std::int64_t>(file->records()));
      data.push_back(&file->data());
    }
    maps_ = map_if_small(data);
  }

  std::string name() const override { return "TokenFileDataSource"; }

  std::string fingerprint() const override {
    std::vector<FilePart> all;
    for (const auto& file : files_) {
      for (const FilePart& part : parts_of(*file)) all.push_back(part);
    }
    return fingerprint_of_files(all);
  }

  void read(std::span<RecordRead> reads) const override {
    std::vector<Tensor> ids(reads.size());
    std::vector<TokenRead> ranges;
    for (std::size_t i = 0; i < reads.size(); ++i) {
      ranges.push_back({reads[i].record, 0, TokenRead::all, &ids[i], reads[i].error});
    }
    read_tokens(ranges);
    for (std::size_t i = 0; i < reads.size(); ++i) {
      if (!*reads[i].error) *reads[i].value = Dict{keys_, {std::move(ids[i])}};
    }
  }

  void measure(Run run) const override {
    for (Item& item : run) {
      const auto record = static_cast<std::int64_t>(item.index);
      const std::size_t part = part_of(record);
      item.origin = {this, record};
      // A long run is for a plan, which reads no tokens.
      if (run.size() < 256) files_[part]->prefetch(number_in(part, record));
      item.index = files_[part]->length(number_in(part, record));
      try {
        files_[part]->check_index_map();
        if (item.index < 0) throw CorruptDataError("its length in the .idx is negative");
      } catch (...) {
        fail(record, item.error);
      }
    }
  }

  void read_tokens(std::span<TokenRead> reads) const override {
    const auto in_file_order = [](const TokenRead& read) {
      return std::pair(read.record, read.begin);
    };
    if (files_.size() > 1 || (!maps_.empty() && !maps_[0]))
      std::ranges::sort(reads, {}, in_file_order);
    std::vector<FileExtent> extents;
    std::vector<const TokenRead*> wanted;
    extents.reserve(reads.size());
    wanted.reserve(reads.size());
    // Whole records may be kept, so each has memory of its own. Parts of records share theirs.
    std::size_t shared_bytes = 0;
    std::vector<std::size_t> parts;
    for (const TokenRead& read : reads) {
      if (parts.empty() || read.record >= starts_[parts.back() + 1])
        parts.push_back(part_of(read.record));
      const std::size_t part = parts.back();
      try {
        extents.push_back(prepare(*files_[part], number_in(part, read.record), read));
        extents.back().map = maps_[part].get();
        wanted.push_back(&read);
        shared_bytes += read.count == TokenRead::all ? 0 : extents.back().size;
      } catch (...) {
        fail(read.record, *read.error);
      }
    }
    const Buffer shared = Buffer::allocate(shared_bytes);
    const auto use = [&](std::size_t i, const ExtentBytes& bytes) {
      const std::size_t size = extents[i].size;
      if (bytes.view.size() < size) throw CutFileError();
      const bool is_whole = wanted[i]->count == TokenRead::all;
      Buffer& own = wanted[i]->tokens->buffer;
      own = is_whole ? bytes.keep(0, size) : shared.slice(shared_bytes -= size, size);
      if (!is_whole) std::ranges::copy(bytes.view, reinterpret_cast<char*>(own.data()));
    };
    read_extents(extents, use, [&](std::size_t i) { fail(wanted[i]->record, *wanted[i]->error); });
    for (const std::size_t part : parts) {
      try {
        files_[part]->check_unchanged();
      } catch (...) {
        for (const TokenRead* read : wanted) {
          if (part_of(read->record) == part) fail(read->record, *read->error);
        }
      }
    }
  }

  std::string digest_lengths() const override {
    std::string digests;
    for (const auto& file : files_) {
      digests += fmt::format("{} {} {} ", dtype_name(file->dtype()), file->records(),
                             digest_in_parallel(file->lengths().view()));
      file->check_unchanged();
    }
    return digests;
  }

 private:
  static std::vector<FilePart> parts_of(const tokens::TokenFile& file) {
    if (file.index() == nullptr) return {{&file.data()}};
    return {{&file.data()}, {file.index()}};
  }

  // Gives the result all but its bytes, and says where those are.
  static FileExtent prepare(const tokens::TokenFile& file, std::size_t number,
                            const TokenRead& read) {
    const std::uint64_t start = file.offset(number);
    const std::int64_t count = read.count == TokenRead::all ? file.length(number) : read.count;
    const std::uint64_t size = dtype_size(file.dtype());
    if (static_cast<std::uint64_t>(count) > max_token_record_bytes / size) {
      throw LimitExceededError(
          "it has over 4 GiB of tokens. Pass `eos` to cut it into documents, or `pack` it");
    }
    read.tokens->shape = {count};
    read.tokens->dtype = file.dtype();
    read.tokens->read_only = true;
    return {&file.data(), start + static_cast<std::uint64_t>(read.begin) * size,
            static_cast<std::uint64_t>(count) * size};
  }

  void fail(std::int64_t record, std::exception_ptr& error) const {
    Element unused;
    const RecordRead read{record, &unused, &error};
    fail_reads(*this, {&read, 1});
  }

  Keys keys_ = make_keys({std::string(tokens_key)});
  std::vector<std::unique_ptr<tokens::TokenFile>> files_;
  FileMaps maps_;  // Null for a file that is read by calls.
};

const Registered token_source = define_source("TokenFileDataSource",
                                              {some_paths(), number_dtype("dtype").or_none(),
                                               integer("eos").at_least(0).or_none().keyword_only(),
                                               path("index_dir").or_none().keyword_only()},
                                              R"doc(
The documents of token files, each as {"tokens": ids}.

A path names Megatron's .bin and .idx by either, or by their common start. Or it names a flat file:
a .npy, llm.c's, or bare tokens, which need `dtype`. A flat file is one record, or with `eos` has
one that ends after each such token. `index_dir` is where those ends are kept.

>>> import einkorn as ek
>>> with ek.records.TokenFileWriter("memory://grains.bin", "uint16") as writer:
...     writer.write([4, 7, 9])
>>> ek.sources.TokenFileDataSource("memory://grains")[0]
{'tokens': array([4, 7, 9], dtype=uint16)}
)doc",
                                              open_as<TokenSource>);

// Other programs' files end in .bin and .idx too, so no name is enough to tell.
const RegisteredRecordFormat token_format({
    .name = "tokens",
    .description = "a token file",
    .source = "TokenFileDataSource",
    .matches_start = tokens::starts_token_file,
});

}  // namespace
}  // namespace einkorn
