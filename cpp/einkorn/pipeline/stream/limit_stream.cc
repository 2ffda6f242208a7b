// The first `count` elements of a stream. Errors are not counted.
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

const StateForm limit_form("limit", {"parent", "count_elements_read"});

class LimitStream final : public ChainedStream {
 public:
  LimitStream(StreamPtr parent, const StreamContext& /*context*/, std::int64_t limit)
      : ChainedStream(std::move(parent)), limit_(limit) {}

  bool next(Item& item) override {
    if (count_ >= limit_ || !parent_->next(item)) return false;
    if (!item.error) ++count_;
    return true;
  }

  State state() override { return limit_form.make(parent_->state(), count_); }

  void restore(const State& state) override {
    count_ = limit_form.integer(state, "count_elements_read");
    parent_->restore(limit_form.field(state, "parent"));
  }

 private:
  std::int64_t limit_;
  std::int64_t count_ = 0;
};

StreamStagePtr build_limit(StageArguments& given) {
  StreamStagePtr parent = given.stream();
  if (parent->traits().seeds.shuffles) parent = reseeding_stage(parent, &Reseeding::under_part);
  return make_stream_stage(
      {.parents = {parent},
       .open = opening_over<LimitStream>(parent, given.get<std::int64_t>("count")),
       .wrapping = StateWrapping{&limit_form, "count_elements_read"}});
}

const Registered stream_limit = stream_stage("limit", {integer("count").at_least(1)}, build_limit)
                                    .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
