// Packs documents end to end, and cuts the one that overflows a row. Its rest begins the next row.
// Without `split_full_length_features`, a document that is exactly as long as a row gets a row of
// its own, which comes out after the row that is being filled.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/packing/row_layout.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

const StateForm concat_form("concat-then-split", {"parent_state", "remainder_slices",
                                                  "elements_from_buffer_after_checkpoint"});

// A round fills one row, and also makes the full-length rows that it meets. A state holds the start
// of a round, and how many of its rows have been given.
class ConcatStream final : public Stream {
 public:
  ConcatStream(StreamPtr parent, const StreamContext& context, RowBuilder builder,
               bool splits_full_length)
      : parent_(std::move(parent)),
        statistics_(context.statistics),
        builder_(std::move(builder)),
        features_(builder_.layout().features),
        splits_full_length_(splits_full_length) {
    std::vector<std::string> names;
    for (const PackedFeature& feature : features_) {
      if (!feature.is_meta) names.push_back(feature.name);
    }
    names_ = make_keys(std::move(names));
  }

  bool next(Item& item) override {
    while (filling_ || rows_.empty()) {
      if (!filling_) begin_round();
      if (!fill_row(item)) return true;
      if (rows_.empty()) return false;
      rows_.erase(rows_.begin(), rows_.begin() + std::min(rows_given_, std::ssize(rows_)));
    }
    item = std::move(rows_.front());
    rows_.pop_front();
    ++rows_given_;
    return true;
  }

  State state() override {
    Dict slices{names_, {}};
    for (std::size_t i = 0; i < features_.size(); ++i) {
      if (features_[i].is_meta) continue;
      const Span span = round_spans_.empty() ? Span{-1, -1} : round_spans_[i];
      slices.values.emplace_back(List{{span.begin, span.end}});
    }
    return concat_form.make(parent_.state(), std::move(slices), rows_given_);
  }

  void restore(const State& state) override {
    rows_given_ = concat_form.integer(state, "elements_from_buffer_after_checkpoint");
    round_spans_ = read_spans(concat_form.field(state, "remainder_slices"));
    rows_.clear();
    clear_row();
    rest_.reset();
    parent_.restore(concat_form.field(state, "parent_state"));
    parent_.hold(parent_.mark());
    filling_ = true;
    resumes_rest_ = !round_spans_.empty();
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  struct Span {
    std::int64_t begin;
    std::int64_t end;
  };
  // A document, and once it has been cut, the part of each feature that is still to be packed.
  struct Rest {
    Item input;
    ReplayedStream::Mark before;
    std::vector<Span> spans;
  };

  std::vector<Span> read_spans(const Element& slices) const {
    std::vector<Span> spans;
    for (const PackedFeature& feature : features_) {
      const std::string& name = feature.name;
      if (feature.is_meta) {
        spans.push_back({-1, -1});
        continue;
      }
      const auto* dict = slices.get<Dict>();
      const Element* slice = dict != nullptr ? dict->find(name) : nullptr;
      const auto* pair = slice != nullptr ? slice->get<List>() : nullptr;
      if (pair == nullptr || pair->values.size() != 2)
        concat_form.refuse("`remainder_slices` has no pair for " + quote(name));
      const std::int64_t begin =
          concat_form.to_integer(pair->values[0], "remainder_slices", -1, largest_count);
      spans.push_back({begin, concat_form.to_integer(pair->values[1], "remainder_slices", begin,
                                                     largest_count)});
    }
    if (std::ranges::all_of(spans, [](const Span& span) { return span.begin < 0; })) spans.clear();
    return spans;
  }

  void begin_round() {
    parent_.hold(rest_ ? rest_->before : parent_.mark());
    round_spans_ = rest_ ? rest_->spans : std::vector<Span>();
    rows_given_ = 0;
    filling_ = true;
  }

  // Returns false, with the error in `item`, if an element fails.
  bool fill_row(Item& item) {
    for (bool row_ends = false; !row_ends;) {
      if (!rest_) {
        Rest fresh{{}, parent_.mark(), {}};
        if (!parent_.next(fresh.input)) break;
        if (std::exchange(resumes_rest_, false)) fresh.spans = round_spans_;
        rest_ = std::move(fresh);
      }
      try {
        if (!rest_->input.error) row_ends = place(*rest_);
      } catch (...) {
        rest_->input.fail(capture_error(), "packing");
        rest_->input.locate_error();
        parent_.fail_last();
      }
      if (rest_ && rest_->input.error) {
        item = std::move(rest_->input);
        rest_.reset();
        return false;
      }
    }
    if (!documents_.empty()) rows_.push_front(build_row(pieces_, documents_.front()));
    clear_row();
    filling_ = false;
    return true;
  }

  // Packs what fits, resets rest_ if that is all, and returns whether the row has ended.
  bool place(Rest& rest) {
    rest.input.value.open();
    Element value = rest.input.value;
    std::vector<Span> spans = rest.spans;
    Document document = read_document(value, spans);
    if (!splits_full_length_ && rest.spans.empty() && is_full_length(spans)) {
      std::vector<Piece> own;
      for (std::size_t i = 0; i < features_.size(); ++i)
        own.push_back({&document.sequences[i], spans[i].begin, spans[i].end, 0});
      rows_.push_back(build_row(own, document));
      rest_.reset();
      return false;
    }
    if (!has_room_for_some(spans)) return true;
    if (!documents_.empty()) builder_.conform(document, documents_.front());
    const Document& kept = documents_.emplace_back(std::move(document));
    bool is_cut = false;
    for (std::size_t i = 0; i < features_.size(); ++i) {
      Span& span = spans[i];
      const std::int64_t taken = std::min(span.end - span.begin, features_[i].length - filled_[i]);
      pieces_.push_back({&kept.sequences[i], span.begin, span.begin + taken, filled_[i]});
      filled_[i] += taken;
      span.begin += taken;
      is_cut |= span.begin < span.end;
    }
    rest.spans = std::move(spans);
    if (!is_cut) rest_.reset();
    return is_cut;
  }

  // A full row still takes a document that is empty.
  bool has_room_for_some(const std::vector<Span>& spans) const {
    bool takes_some = false;
    bool is_empty = true;
    for (std::size_t i = 0; i < features_.size(); ++i) {
      const std::int64_t room = features_[i].length - filled_[i];
      if (features_[i].is_meta && spans[i].end > room) return false;
      takes_some |= !features_[i].is_meta && room > 0 && spans[i].begin < spans[i].end;
      is_empty &= features_[i].is_meta || spans[i].begin == spans[i].end;
    }
    return is_empty || takes_some;
  }

  // Sets the spans that are missing to whole features.
  Document read_document(Element& value, std::vector<Span>& spans) const {
    if (value.as_dict().values.size() != features_.size()) {
      throw InvalidArgumentError(fmt::format(
          "packing: length_struct must give a length for each feature, but it is ({}) for {}",
          layout_text(builder_.layout()), value.describe()));
    }
    Document document = builder_.read(value);
    spans.resize(features_.size(), {-1, -1});
    for (std::size_t i = 0; i < features_.size(); ++i) {
      const std::int64_t length = document.sequences[i].length;
      if (spans[i].begin < 0 || features_[i].is_meta) spans[i] = {0, length};
      if (spans[i].end > length)
        concat_form.refuse("`remainder_slices` passes the end of " + quote(features_[i].name));
      if (features_[i].is_meta && length > features_[i].length) {
        throw InvalidArgumentError(fmt::format(
            "packing: the meta feature {} cannot be cut, but it has {} values and a row holds {}",
            quote(features_[i].name), length, features_[i].length));
      }
    }
    return document;
  }

  bool is_full_length(const std::vector<Span>& spans) const {
    bool any = false;
    for (std::size_t i = 0; i < features_.size(); ++i) {
      const std::int64_t length = spans[i].end - spans[i].begin;
      if (length > features_[i].length) return false;
      any |= length == features_[i].length;
    }
    return any;
  }

  Item build_row(std::span<const Piece> pieces, const Document& model) {
    Item row;
    const RunContext context{.counted = &counted_, .on_calling_thread = false};
    const double start = context.start_timing();
    try {
      row.value = builder_.build(pieces, {}, model);
    } catch (...) {
      context.fail(row, "packing");
    }
    context.record("packing", Needs::compute, start, {&row, 1}, row.error ? 1 : 0);
    statistics_->absorb(counted_);
    return row;
  }

  void clear_row() {
    documents_.clear();
    pieces_.clear();
    std::ranges::fill(filled_, 0);
  }

  ReplayedStream parent_;
  std::shared_ptr<Statistics> statistics_;
  RowBuilder builder_;
  const std::vector<PackedFeature>& features_;
  bool splits_full_length_;
  Keys names_;
  LocalStatistics counted_;

  std::vector<Span> round_spans_;  // Of the rest that the round began with, if any.
  std::int64_t rows_given_ = 0;
  bool filling_ = false;
  bool resumes_rest_ = false;
  std::deque<Item> rows_;
  std::optional<Rest> rest_;

  std::deque<Document> documents_;
  std::vector<Piece> pieces_;
  std::vector<std::int64_t> filled_ = std::vector<std::int64_t>(features_.size());
};

StreamStagePtr build_concat_then_split(StageArguments& given) {
  const FeatureSettings features{
      .lengths = given.get<Element>("length_struct"),
      .meta_features = given.get<std::vector<std::string>>("meta_features"),
      .bos_features = given.get<std::vector<std::string>>("bos_features"),
      .first_token = given.get<Element>("bos_token_id")};
  if (features.bos_features.empty() != features.first_token.is_none()) {
    throw InvalidArgumentError("concat_then_split: bos_features and bos_token_id go together");
  }
  const RowLayout layout = dict_layout(features);
  const bool splits_full_length = given.get<bool>("split_full_length_features");
  const StreamStagePtr parent = given.stream();
  return make_stream_stage(
      {{parent},
       opening_over<ConcatStream>(parent, RowBuilder(layout), splits_full_length),
       fmt::format("concat_then_split({}, split_full_length={})", layout_text(layout),
                   splits_full_length)});
}

const Registered concat_then_split = stream_stage(
    "concat_then_split",
    {tree("length_struct"), list_of(text("meta_features")).by_default(List()),
     flag("split_full_length_features").by_default(true),
     list_of(text("bos_features")).by_default(List()), integer("bos_token_id").or_none()},
    build_concat_then_split);

}  // namespace
}  // namespace einkorn
