// Shuffles each window of consecutive elements. Without `reverse`, the order is that of the
// random-access window shuffle. An element that fails takes no place in its window.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

const StateForm window_form("the window shuffle", {"parent_window_start_state", "window_index",
                                                   "pos_in_window", "reverse"});

class WindowStream final : public Stream {
 public:
  WindowStream(StreamPtr parent, const StreamContext& context, std::int64_t size,
               std::uint32_t seed, bool reverse)
      : parent_(std::move(parent)),
        reseeding_(context.reseeding),
        size_(size),
        seed_(seed),
        reverse_(reverse) {}

  bool next(Item& item) override {
    while (order_.empty()) {
      if (!parent_.is_held()) parent_.hold(parent_.mark());
      while (std::ssize(window_) < size_) {
        Item member;
        if (!parent_.next(member)) break;
        if (member.error) {
          item = std::move(member);
          return true;
        }
        window_.push_back(std::move(member));
      }
      if (window_.empty()) {
        parent_.release();
        return false;
      }
      place_ < std::ssize(window_) ? shuffle() : end_window();
    }
    item = std::move(window_[order_[static_cast<std::size_t>(place_)]]);
    if (++place_ == std::ssize(window_)) end_window();
    return true;
  }

  State state() override { return window_form.make(parent_.state(), number_, place_, reverse_); }

  void restore(const State& given) override {
    State state = given;
    // Grain's states had no such key before its version 0.2.19.
    if (auto* dict = state.get<Dict>(); dict != nullptr && dict->find("reverse") == nullptr) {
      set_field(*dict, "reverse", true);
    }
    if (window_form.flag(state, "reverse") != reverse_) {
      window_form.refuse(fmt::format("it was saved with reverse={}", reverse_ ? "False" : "True"));
    }
    number_ = window_form.integer(state, "window_index");
    place_ = window_form.integer(state, "pos_in_window", size_);
    window_.clear();
    order_.clear();
    parent_.restore(window_form.field(state, "parent_window_start_state"));
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  void shuffle() {
    order_.resize(window_.size());
    std::iota(order_.begin(), order_.end(), 0);
    const std::uint32_t seed = salted(seed_, reseeding_().order);
    Permutation(window_.size() - 1, seed + static_cast<std::uint32_t>(number_)).apply(order_);
    if (reverse_) std::ranges::reverse(order_);
  }

  void end_window() {
    window_.clear();
    order_.clear();
    parent_.release();
    ++number_;
    place_ = 0;
  }

  ReplayedStream parent_;
  std::function<Reseeding()> reseeding_;
  std::int64_t size_;
  std::uint32_t seed_;
  bool reverse_;
  std::vector<Item> window_;
  std::vector<std::uint64_t> order_;  // Empty until the window has been read.
  std::int64_t number_ = 0;
  std::int64_t place_ = 0;
};

StreamStagePtr build_stream_window_shuffle(StageArguments& given) {
  const StreamStagePtr parent = given.stream();
  const auto size = given.get<std::int64_t>("window_size");
  const auto seed = given.get<std::uint32_t>("seed");
  StreamTraits traits = traits_after({parent});
  traits.seeds.add_shuffle();
  return make_stream_stage(
      {{parent},
       opening_over<WindowStream>(parent, size, seed, given.get<bool>("reverse")),
       fmt::format("window_shuffle(size={}, seed={})", size, seed),
       traits});
}

const Registered stream_window_shuffle =
    stream_stage(
        "window_shuffle",
        {integer("window_size").at_least(1), seed().or_derived(), flag("reverse").by_default(true)},
        build_stream_window_shuffle)
        .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
