// Packed rows by their indices. A plan says which pieces of which documents a row has, and only
// those are read.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/batch_slots.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/lengths.h"
#include "einkorn/pipeline/packing/numbering.h"
#include "einkorn/pipeline/packing/plan.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// The pieces of a run of rows, and what has been read for them.
struct RunPieces {
  std::vector<PlannedPiece> planned;
  std::vector<std::size_t> starts{0};      // Each row's first piece, and then the end.
  std::vector<Tensor> values;              // For each piece, one for each key.
  std::vector<std::exception_ptr> errors;  // For each piece.
};

class PackStage final : public MapStage {
 public:
  PackStage(const MapStagePtr& parent, std::unique_ptr<const PackPlan> plan,
            const std::string& order, std::int64_t length, std::vector<std::string> keys,
            Keys row_keys)
      : MapStage({parent}, plan->rows(), order),
        plan_(std::move(plan)),
        length_(length),
        keys_(std::move(keys)),
        row_keys_(std::move(row_keys)) {
    traits_.filters = false;
    traits_.same_each_epoch = true;
    traits_.seeds = {};
    constexpr std::int64_t cached_tokens = 20'000;
    traits_.best_run = static_cast<std::size_t>(std::max<std::int64_t>(cached_tokens / length, 1));
    traits_.records_per_element *= std::max(
        1.0, static_cast<double>(parent->size()) / std::max(1.0, static_cast<double>(size())));
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    context.check_wanted();
    unlock_interpreter();
    RunPieces pieces = find_pieces(run);
    pieces.values.resize(pieces.planned.size() * keys_.size());
    pieces.errors.resize(pieces.planned.size());
    read_ranges(pieces, context);
    read_documents(pieces, context);
    unlock_interpreter();
    const double start = context.start_timing();
    const Keys row_keys = with_private_count(row_keys_);
    std::int64_t errors = 0;
    for (std::size_t row = 0; row < run.size(); ++row) {
      Item& item = run[row];
      for (std::size_t i = pieces.starts[row]; i < pieces.starts[row + 1] && !item.error; ++i) {
        item.error = pieces.errors[i];
      }
      try {
        if (!item.error) item.value = build_row(pieces, row, item.slot, row_keys);
      } catch (...) {
        context.fail(item, "pack");
        ++errors;
      }
    }
    context.record("pack", Needs::compute, start, run, errors);
  }

  RunPieces find_pieces(Run run) const {
    constexpr std::size_t enough_candidates = 256;
    RunPieces pieces;
    std::vector<std::int64_t> candidates;
    std::vector<Item> lengths;
    for (std::size_t first = 0; first < run.size();) {
      std::vector<std::size_t> starts{0};
      candidates.clear();
      for (std::size_t i = first; i < run.size() && candidates.size() < enough_candidates; ++i) {
        plan_->list_candidates(row_of(run[i]), candidates);
        starts.push_back(candidates.size());
      }
      lengths.resize(candidates.size());
      for (std::size_t i = 0; i < candidates.size(); ++i) lengths[i].index = candidates[i];
      look_up_lengths(parent(), lengths);
      for (std::size_t i = 0; i + 1 < starts.size(); ++i, ++first) {
        const std::size_t count = starts[i + 1] - starts[i];
        cut_row(run[first], std::span(candidates).subspan(starts[i], count),
                Run(lengths).subspan(starts[i], count), pieces);
      }
    }
    return pieces;
  }

  std::int64_t row_of(const Item& item) const { return split_epoch(item.index, size()).offset; }

  void cut_row(Item& row, std::span<const std::int64_t> candidates, Run lengths,
               RunPieces& pieces) const {
    for (Item& length : lengths) {
      if (length.error) row.error = std::exchange(length.error, nullptr);
    }
    try {
      if (!row.error) plan_->cut(row_of(row), candidates, lengths, pieces.planned);
    } catch (const Error&) {
      row.fail(capture_error(), "pack");
      pieces.planned.resize(pieces.starts.back());
    }
    pieces.starts.push_back(pieces.planned.size());
  }

  // The pieces that lie in token files.
  static void read_ranges(RunPieces& pieces, const RunContext& context) {
    std::map<const Source*, std::vector<TokenRead>> by_source;
    for (std::size_t i = 0; i < pieces.planned.size(); ++i) {
      const PlannedPiece& piece = pieces.planned[i];
      if (piece.origin.source == nullptr) continue;
      by_source[piece.origin.source].push_back(
          {piece.origin.record, piece.begin, piece.count, &pieces.values[i], &pieces.errors[i]});
    }
    const CancellationScope stop(
        [abandoned = context.abandoned] { return abandoned != nullptr && *abandoned; });
    for (auto& [source, reads] : by_source) {
      const double start = context.start_timing();
      dynamic_cast<const HasTokens&>(*source).read_tokens(reads);
      if (context.counted == nullptr) continue;
      context.counted->row(source->name(), source->needs())
          .add({now_in_seconds() - start, std::ssize(reads)});
    }
  }

  // The other pieces. A document that is in several of the rows is read once.
  void read_documents(RunPieces& pieces, RunContext& context) const {
    std::vector<std::int64_t> wanted;
    for (const PlannedPiece& piece : pieces.planned) {
      if (piece.origin.source == nullptr) wanted.push_back(piece.document);
    }
    std::ranges::sort(wanted);
    wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
    std::vector<Item> documents(wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) documents[i].index = wanted[i];
    RunContext first_epoch = context.with({});
    parent().read(documents, first_epoch);
    for (std::size_t i = 0; i < pieces.planned.size(); ++i) {
      const PlannedPiece& piece = pieces.planned[i];
      if (piece.origin.source != nullptr) continue;
      Item& document = documents[static_cast<std::size_t>(
          std::ranges::lower_bound(wanted, piece.document) - wanted.begin())];
      try {
        if (!document.error) take_piece(document.value, piece, &pieces.values[i * keys_.size()]);
      } catch (...) {
        document.index = piece.document;
        context.fail(document, "pack");
      }
      if (document.error) document.locate_error();
      pieces.errors[i] = document.error;
    }
  }

  void take_piece(Element& document, const PlannedPiece& piece, Tensor* values) const try {
    for (const std::string& key : keys_) {
      const Tensor all = document.is_none() ? Tensor{{}, {0}} : sequence_in(document, key);
      if (all.shape[0] != piece.document_length) {
        throw CorruptDataError(
            fmt::format("the key {} of a document has {} tokens, but {} were planned", quote(key),
                        all.shape[0], piece.document_length));
      }
      const std::size_t size = dtype_size(all.dtype);
      *values++ = {all.buffer.slice(static_cast<std::size_t>(piece.begin) * size,
                                    static_cast<std::size_t>(piece.count) * size),
                   {piece.count},
                   all.dtype};
    }
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("pack: {}", error.what()));
  }

  Element build_row(const RunPieces& pieces, std::size_t row, const Slot& slot,
                    const Keys& row_keys) const {
    const std::size_t first = pieces.starts[row];
    const std::size_t end = pieces.starts[row + 1];
    Dict result{row_keys, {}};
    result.values.reserve(row_keys_->size());
    const auto add = [&](DType dtype) {
      const auto number = static_cast<int>(result.values.size());
      result.values.emplace_back(slot.batch != nullptr
                                     ? slot.batch->take(number, slot.position, dtype, {length_})
                                     : Tensor::allocate(dtype, {length_}));
      return result.values.back().get<Tensor>();
    };
    for (std::size_t key = 0; key < keys_.size(); ++key) {
      const auto values = [&](std::size_t piece) -> const Tensor& {
        return pieces.values[piece * keys_.size() + key];
      };
      DType dtype = values(first).dtype;
      for (std::size_t i = first; i < end; ++i)
        dtype = joined_dtype(dtype, values(i).dtype, keys_[key]);
      const Buffer& out = add(dtype)->buffer;
      std::uint8_t* at = out.data();
      for (std::size_t i = first; i < end; ++i) {
        const Buffer& bytes =
            values(i).dtype == dtype ? values(i).buffer : cast_tensor(values(i), dtype).buffer;
        at = std::copy_n(bytes.data(), bytes.size(), at);
      }
      std::fill(at, out.data() + out.size(), 0);
    }
    auto* segments = add(DType::int32)->data<std::int32_t>();
    auto* positions = add(DType::int32)->data<std::int32_t>();
    std::int64_t at = 0;
    for (std::size_t i = first; i < end; at += pieces.planned[i++].count) {
      number_piece(static_cast<std::int32_t>(i - first + 1), pieces.planned[i].count, segments + at,
                   positions + at);
    }
    std::fill(segments + at, segments + length_, 0);
    std::fill(positions + at, positions + length_, 0);
    return result;
  }

  static DType joined_dtype(DType one, DType other, const std::string& key) {
    if (one == other) return one;
    const std::optional<DType> common = common_dtype(std::array{one, other});
    if (common && (is_integer(*common) || !is_integer(one) || !is_integer(other))) return *common;
    throw WrongTypeError(
        fmt::format("pack: the key {} has {} and {} in one row; cast it to one dtype", quote(key),
                    dtype_name(one), dtype_name(other)));
  }

  std::unique_ptr<const PackPlan> plan_;
  std::int64_t length_;
  std::vector<std::string> keys_;
  Keys row_keys_;
};

PackRule read_pack_rule(StageArguments& given) {
  const auto too_long = given.get<std::string>("too_long");
  const PackRule rule{given.get<std::int64_t>("length"), given.get<std::int64_t>("overlap"),
                      given.get<bool>("whole"),
                      too_long == "drop"       ? TooLong::drop
                      : too_long == "truncate" ? TooLong::truncate
                                               : TooLong::error,
                      given.get<bool>("drop_remainder")};
  if (rule.overlap >= (rule.whole ? 1 : rule.length)) {
    given.refuse("overlap", rule.whole ? "0 for whole documents" : "less than the length",
                 rule.overlap);
  }
  return rule;
}

MapStagePtr build_pack(StageArguments& given) {
  const PackRule rule = read_pack_rule(given);
  const auto keys = given.get<std::vector<std::string>>("key");
  std::vector<std::string> row_keys = keys;
  for (const char* ending : {"_segment_ids", "_positions"})
    row_keys.push_back((keys.empty() ? "" : keys[0]) + ending);
  if (keys.empty() || std::set(row_keys.begin(), row_keys.end()).size() < row_keys.size()) {
    given.refuse("key", "one name or several different ones", make_value(keys));
  }
  MapStagePtr documents = given.map();
  require_measurable(*documents, "pack");
  if (!knows_lengths(*documents, keys))
    documents = lengths_stage(documents, measure_lengths(documents, keys[0]));
  auto plan = make_plan(*documents, rule);
  const std::string how =
      rule.whole ? "whole" + std::string(rule.too_long == TooLong::drop ? ", drop" : "")
                 : fmt::format("overlap={}{}", rule.overlap,
                               rule.drop_remainder ? ", drop_remainder" : "");
  const std::string order =
      fmt::format("pack({}, {}, lengths #{:016x})", rule.length, how, plan->digest());
  return std::make_shared<PackStage>(documents, std::move(plan), order, rule.length, keys,
                                     make_keys(std::move(row_keys)));
}

const Registered map_pack =
    map_stage("pack",
              {integer("length").at_least(1).at_most((std::int64_t{1} << 31) - 1),
               list_of(text("key")).by_default(std::vector{tokens_key}),
               integer("overlap").at_least(0).by_default(0), flag("whole").by_default(false),
               one_of("too_long", {"error", "drop", "truncate"}).by_default("error"),
               flag("drop_remainder").by_default(false)},
              build_pack)
        .printed_as("PackMapDataset(length={length})");

}  // namespace
}  // namespace einkorn
