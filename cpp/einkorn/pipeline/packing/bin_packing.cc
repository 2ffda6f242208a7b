// Packs whole documents into rows. Documents go into a group of open bins until one fits in none;
// then the bins come out as rows, and that document begins the next group.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <set>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/batching.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/order/pcg_permutation.h"
#include "einkorn/pipeline/packing/row_layout.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

struct BinPacking {
  std::int64_t bins = 1;
  bool best_fit = false;  // The fullest bin that has room, in place of the first.
  std::int64_t most_documents = infinite_size;  // In one bin.
  std::optional<std::uint64_t> shuffle_seed;
  // Shuffled rows still come in the order of this feature's mean, such as an epoch's number.
  std::optional<std::size_t> group_feature;
  // Each group comes out as one batch of all its bins, used or not, and the state is the parent's.
  bool as_batches = false;
};

const StateForm packing_form("packing", {"parent", "next_row", "counter"});

// The bins that are open together.
class BinGroup {
 public:
  BinGroup(const RowLayout& layout, const BinPacking& packing)
      : features_(layout.features), packing_(packing) {}

  std::size_t used_bins() const { return used_; }
  const Document* model() const { return documents_.empty() ? nullptr : &documents_.front(); }

  // Leaves the document as it was if no bin has room.
  bool add(Document& document) {
    const std::size_t bin = choose_bin(document);
    if (std::cmp_equal(bin, packing_.bins)) return false;
    if (bin == used_) {
      bins_.resize(std::max(bins_.size(), ++used_));
      marks_.resize(used_ * features_.size());
    }
    const Document& kept = documents_.emplace_back(std::move(document));
    bins_[bin].documents.push_back(&kept);
    for (std::size_t i = 0; i < features_.size(); ++i) {
      std::int64_t& mark = marks_[bin * features_.size() + i];
      bins_[bin].pieces.push_back({&kept.sequences[i], 0, kept.sequences[i].length, mark});
      mark += kept.sequences[i].length;
      if (const std::int64_t step = features_[i].alignment; step > 1)
        mark = (mark + step - 1) / step * step;
    }
    return true;
  }

  Element build_row(std::size_t bin, RowBuilder& builder) const {
    if (bin >= used_) return builder.build({}, {}, *model());
    return builder.build(bins_[bin].pieces, bins_[bin].documents, *model());
  }

  // The mean of the feature's distinct values, but for zero.
  double mean_of(std::size_t feature, std::size_t bin) const {
    std::set<double> distinct;
    for (const Document* document : bins_[bin].documents) {
      Element values = document->sequences[feature].values;
      const Tensor tensor = cast_tensor(values.as_tensor(), DType::float64);
      std::copy_if(tensor.data<double>(), tensor.data<double>() + tensor.shape.count(),
                   std::inserter(distinct, distinct.end()),
                   [](double value) { return value != 0 && std::isfinite(value); });
    }
    return std::accumulate(distinct.begin(), distinct.end(), 0.0) /
           std::max(static_cast<double>(distinct.size()), 1.0);
  }

  void clear() {
    for (Bin& bin : std::span(bins_).first(used_)) {
      bin.pieces.clear();
      bin.documents.clear();
    }
    marks_.clear();
    documents_.clear();
    used_ = 0;
  }

 private:
  struct Bin {
    std::vector<Piece> pieces;
    std::vector<const Document*> documents;
  };

  // The next unused bin if no used one has room.
  std::size_t choose_bin(const Document& document) const {
    std::size_t best = used_;
    std::int64_t best_cells = -1;
    const std::size_t count = features_.size();
    const std::int64_t first_limit = features_[0].length - document.sequences[0].length;
    for (std::size_t bin = 0; bin < used_; ++bin) {
      const std::int64_t* marks = &marks_[bin * count];
      if (marks[0] > first_limit) continue;
      bool fits = std::ssize(bins_[bin].documents) < packing_.most_documents;
      for (std::size_t i = 1; i < count; ++i)
        fits &= marks[i] + document.sequences[i].length <= features_[i].length;
      if (!fits) continue;
      if (!packing_.best_fit) return bin;
      if (const std::int64_t cells = std::reduce(marks, marks + count); cells > best_cells) {
        best = bin;
        best_cells = cells;
      }
    }
    return best;
  }

  const std::vector<PackedFeature>& features_;
  const BinPacking& packing_;
  std::deque<Document> documents_;
  std::vector<Bin> bins_;
  std::vector<std::int64_t> marks_;  // How far each feature of each bin is filled.
  std::size_t used_ = 0;
};

class BinPackingStream final : public Stream {
 public:
  BinPackingStream(StreamPtr parent, const StreamContext& context, RowBuilder builder,
                   const BinPacking& packing)
      : parent_(std::move(parent)),
        statistics_(context.statistics),
        reseeding_(context.reseeding),
        builder_(std::move(builder)),
        packing_(packing),
        group_(builder_.layout(), packing_) {}

  bool next(Item& item) override {
    while (order_.empty()) {
      if (!fill_group(item)) return true;
      if (group_.used_bins() == 0) {
        parent_.release();
        return false;
      }
      std::cmp_less(next_row_, group_.used_bins()) ? choose_order() : begin_next_group();
    }
    const RunContext context{&counted_};
    const double start = context.start_timing();
    try {
      item.value = packing_.as_batches
                       ? build_batch()
                       : group_.build_row(order_[static_cast<std::size_t>(next_row_)], builder_);
    } catch (...) {
      item.index = rows_given_;
      context.fail(item, "packing");
    }
    item.metadata = std::move(last_metadata_);
    context.record("packing", Needs::compute, start, {&item, 1}, item.error ? 1 : 0);
    ++rows_given_;
    if (++next_row_ == std::ssize(order_) || packing_.as_batches) begin_next_group();
    return true;
  }

  State state() override {
    return packing_.as_batches ? parent_.state()
                               : packing_form.make(parent_.state(), next_row_, rows_given_);
  }

  void restore(const State& state) override {
    group_.clear();
    order_.clear();
    overflow_.reset();
    next_row_ = 0;
    if (packing_.as_batches) return parent_.restore(state);
    rows_given_ = packing_form.integer(state, "counter");
    next_row_ = packing_form.integer(state, "next_row", std::min(packing_.bins, rows_given_));
    parent_.restore(packing_form.field(state, "parent"));
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  // The element that fitted in no bin. It is read again for the next group, whose dtypes it sets.
  struct Overflow {
    Item input;
    ReplayedStream::Mark before;
  };

  // Returns false, with the error in `item`, if an element fails.
  bool fill_group(Item& item) {
    if (!parent_.is_held()) parent_.hold(parent_.mark());
    while (!overflow_) {
      ReplayedStream::Mark before = parent_.mark();
      Item input;
      if (!parent_.next(input)) break;
      if (!input.error && !place(input)) {
        overflow_ = {std::move(input), std::move(before)};
      } else if (input.error) {
        item = std::move(input);
        return false;
      }
    }
    return true;
  }

  // Returns false if no bin has room. If the element cannot be packed, it fails.
  bool place(Item& input) {
    try {
      input.value.open();
      Document document = builder_.read(input.value);
      if (group_.model() != nullptr) builder_.conform(document, *group_.model());
      refuse_if_too_long(document);
      if (!group_.add(document)) return false;
      last_metadata_ = std::move(input.metadata);
      if (last_metadata_) last_metadata_->record_key.reset();
    } catch (...) {
      input.fail(capture_error(), "packing");
      input.locate_error();
      parent_.fail_last();
    }
    return true;
  }

  void refuse_if_too_long(const Document& document) const {
    const auto& features = builder_.layout().features;
    for (std::size_t i = 0; i < features.size(); ++i) {
      if (document.sequences[i].length <= features[i].length) continue;
      throw InvalidArgumentError(
          fmt::format("packing: inputs must be truncated to max length, but the feature {} has {} "
                      "values and a row holds {}",
                      quote(features[i].name), document.sequences[i].length, features[i].length));
    }
  }

  void choose_order() {
    const auto count = static_cast<std::uint32_t>(group_.used_bins());
    std::vector<std::uint32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (packing_.shuffle_seed) {
      auto shuffled = pcg_permutation(salted(*packing_.shuffle_seed, reseeding_().order) +
                                          static_cast<std::uint64_t>(rows_given_ - next_row_),
                                      count);
      if (packing_.group_feature) {
        std::vector<double> means(count);
        for (std::uint32_t bin = 0; bin < count; ++bin)
          means[bin] = group_.mean_of(*packing_.group_feature, bin);
        std::ranges::sort(order, {},
                          [&](std::uint32_t bin) { return std::pair(means[bin], shuffled[bin]); });
      } else {
        order = std::move(shuffled);
      }
    }
    order_ = std::move(order);
  }

  Element build_batch() {
    std::vector<Item> rows(static_cast<std::size_t>(packing_.bins));
    for (std::size_t bin = 0; bin < rows.size(); ++bin)
      rows[bin].value = group_.build_row(bin, builder_);
    Item batch = make_batch(rows, nullptr, {}, {});
    if (batch.error) std::rethrow_exception(batch.error);
    return std::move(batch.value);
  }

  void begin_next_group() {
    statistics_->absorb(counted_);
    group_.clear();
    order_.clear();
    next_row_ = 0;
    if (!overflow_) return parent_.release();
    parent_.hold(std::move(overflow_->before));
    place(overflow_->input);
    overflow_.reset();
  }

  ReplayedStream parent_;
  std::shared_ptr<Statistics> statistics_;
  std::function<Reseeding()> reseeding_;
  RowBuilder builder_;
  BinPacking packing_;
  BinGroup group_;
  std::optional<Overflow> overflow_;
  std::unique_ptr<RecordMetadata> last_metadata_;
  std::vector<std::uint32_t> order_;  // Of the bins. Empty while the group is filling.
  std::int64_t next_row_ = 0;
  std::int64_t rows_given_ = 0;
  LocalStatistics counted_;
};

StreamStagePtr bin_packing_stage(const StreamStagePtr& parent, const RowLayout& layout,
                                 const BinPacking& packing) {
  const std::string order = fmt::format(
      "{}_fit({}, bins={}, seed={}{})", packing.best_fit ? "best" : "first", layout_text(layout),
      packing.bins, packing.shuffle_seed ? std::to_string(*packing.shuffle_seed) : "None",
      packing.most_documents < infinite_size
          ? fmt::format(", max_sequences={}", packing.most_documents)
          : "");
  StreamTraits traits = traits_after({parent});
  if (packing.shuffle_seed) traits.seeds.add_shuffle();
  return make_stream_stage({{parent},
                            opening_over<BinPackingStream>(parent, RowBuilder(layout), packing),
                            order,
                            traits});
}

std::int64_t read_most_documents(StageArguments& given) {
  return given.get<std::optional<std::int64_t>>("max_sequences_per_bin").value_or(infinite_size);
}

StreamStagePtr build_bin_packing(StageArguments& given) {
  const RowLayout layout =
      dict_layout({.lengths = given.get<Element>("length_struct"),
                   .meta_features = given.get<std::vector<std::string>>("meta_features"),
                   .alignments = given.get<Element>("pack_alignment_struct"),
                   .paddings = given.get<Element>("padding_struct"),
                   .lists_other_meta = true});
  BinPacking packing;
  packing.bins = given.get<std::int64_t>("num_packing_bins");
  packing.best_fit = given.owner() == "best_fit_pack";
  packing.most_documents = read_most_documents(given);
  if (given.get<bool>("shuffle_bins")) packing.shuffle_seed = given.get<std::uint64_t>("seed");
  if (const auto group = given.get<std::optional<std::string>>("shuffle_bins_group_by_feature")) {
    packing.group_feature = find_group_feature(layout, *group);
  }
  return bin_packing_stage(given.stream(), layout, packing);
}

StageDefinition bin_packer(std::string name) {
  return stream_stage(
      std::move(name),
      {tree("length_struct"), integer("num_packing_bins").at_least(1),
       integer("seed").at_least(0).by_default(0), flag("shuffle_bins").by_default(true),
       text("shuffle_bins_group_by_feature").or_none(),
       list_of(text("meta_features")).by_default(List()), tree("pack_alignment_struct").or_none(),
       tree("padding_struct").or_none(), integer("max_sequences_per_bin").at_least(1).or_none()},
      build_bin_packing);
}

const Registered first_fit_pack = bin_packer("first_fit_pack");
const Registered best_fit_pack = bin_packer("best_fit_pack");

StreamStagePtr build_pack_and_batch(StageArguments& given) {
  BinPacking packing;
  packing.bins = given.get<std::int64_t>("batch_size");
  packing.most_documents = read_most_documents(given);
  packing.as_batches = true;
  return bin_packing_stage(given.stream(), triple_layout(given.get<Element>("length_struct")),
                           packing);
}

// A DataLoader's packer.
const Registered pack_and_batch =
    stream_stage("pack_and_batch",
                 {tree("length_struct"), integer("batch_size").at_least(1),
                  integer("max_sequences_per_bin").at_least(1).or_none()},
                 build_pack_and_batch)
        .with(StageDefinition::internal);

}  // namespace
}  // namespace einkorn
