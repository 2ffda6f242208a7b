#include "einkorn/pipeline/stream/stride_stream.h"

#include <fmt/core.h>

#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

// It reads a whole round for each element, so its state is the parent's at the start of a round.
class StrideStream final : public Stream {
 public:
  StrideStream(StreamPtr parent, const StreamContext& /*context*/, const Shard& shard)
      : parent_(std::move(parent)), shard_(shard) {}

  bool next(Item& item) override {
    if (read_ == 0) parent_.hold(parent_.mark());
    for (Item member; read_ < shard_.count && parent_.next(member); member = Item()) {
      if (member.extent != ErrorExtent::element) {
        if (read_ == 0) parent_.release();
        item = std::move(member);
        return true;
      }
      if (member.error) parent_.keep_last();
      if (read_++ == shard_.index) own_ = std::move(member);
    }
    const bool gives = read_ == shard_.count || (read_ > shard_.index && !shard_.drop_remainder);
    if (gives) item = std::move(own_);
    end_round();
    return gives;
  }

  State state() override { return parent_.state(); }

  void restore(const State& state) override {
    end_round();
    parent_.restore(state);
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  void end_round() {
    parent_.release();
    read_ = 0;
    own_ = Item();
  }

  ReplayedStream parent_;
  Shard shard_;
  std::int64_t read_ = 0;
  Item own_;
};

// Of each round of `shard.count` elements, gives the one at `shard.index`. With `drop_remainder`, a
// last round that is short gives nothing. An element that failed takes its place like any other. A
// gap takes none, and every shard gets its error. The states of an elastic one fit any other shard.
StreamStagePtr stride_stage(const StreamStagePtr& parent, const Shard& shard, bool is_elastic) {
  const std::string order = fmt::format("shard({}/{}{})", shard.index, shard.count,
                                        shard.drop_remainder ? ", drop_remainder" : "");
  return make_stream_stage({.parents = {parent},
                            .open = opening_over<StrideStream>(parent, shard),
                            .order = is_elastic ? "" : order,
                            .wrapping = StateWrapping{.inputs_per_element = 0}});
}

StreamStagePtr build_stream_shard(StageArguments& given) {
  return stride_stage(given.stream(), given.shard(), given.get("is_elastic", false));
}

std::vector<Parameter> stream_shard_parameters() {
  std::vector<Parameter> parameters = shard_parameters();
  parameters.push_back(flag("is_elastic").by_default(false).internal());
  return parameters;
}

const Registered stream_shard = stream_stage("shard", stream_shard_parameters(), build_stream_shard)
                                    .with(StageDefinition::lazy | StageDefinition::keeps_elements)
                                    .printed_as("StrideIterDataset");

}  // namespace

StreamStagePtr shard_by_stride(StreamStagePtr stage, std::span<const Shard> shards) {
  for (const Shard& shard : shards) {
    if (shard.count > 1) stage = stride_stage(stage, shard, false);
  }
  return stage;
}

}  // namespace einkorn
