#include "einkorn/pipeline/stream/placed_stream.h"

namespace einkorn {

const StateForm placed_form("an input of ElasticIterator", {"parent", "next_place"});

namespace {

class PlacedStream final : public ChainedStream {
 public:
  PlacedStream(StreamPtr parent, std::uint64_t input)
      : ChainedStream(std::move(parent)), input_(input) {}

  bool next(Item& item) override {
    auto metadata = std::make_unique<RecordMetadata>();
    if (!parent_->next(item)) return false;
    const std::uint64_t place = hash_with_salt(static_cast<std::uint64_t>(count_++), input_);
    metadata->index = static_cast<std::int64_t>(place >> 1);
    item.metadata = std::move(metadata);
    return true;
  }

  State state() override { return placed_form.make(parent_->state(), count_); }

  void restore(const State& state) override {
    count_ = placed_form.integer(state, "next_place");
    parent_->restore(placed_form.field(state, "parent"));
  }

 private:
  std::uint64_t input_;
  std::int64_t count_ = 0;
};

}  // namespace

StreamPtr make_placed_stream(StreamPtr parent, std::uint64_t input) {
  return std::make_unique<PlacedStream>(std::move(parent), input);
}

}  // namespace einkorn
