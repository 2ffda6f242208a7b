#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {
namespace {

class GenericStage final : public StreamStage {
 public:
  GenericStage(std::vector<StreamStagePtr> parents, std::string order,
               std::function<StreamPtr(const StreamContext&)> open, const StreamTraits& traits,
               std::function<void(std::vector<std::string>&)> list_own_fingerprints)
      : StreamStage(traits),
        parents_(std::move(parents)),
        order_(std::move(order)),
        open_(std::move(open)),
        list_own_fingerprints_(std::move(list_own_fingerprints)) {}

  StreamPtr open(const StreamContext& context) const override { return open_(context); }

  void describe_order(std::vector<std::string>& lines) const override {
    for (const StreamStagePtr& parent : parents_) parent->describe_order(lines);
    if (!order_.empty()) lines.push_back(order_);
  }

  void list_fingerprints(std::vector<std::string>& fingerprints) const override {
    for (const StreamStagePtr& parent : parents_) parent->list_fingerprints(fingerprints);
    if (list_own_fingerprints_) list_own_fingerprints_(fingerprints);
  }

 private:
  std::vector<StreamStagePtr> parents_;
  std::string order_;
  std::function<StreamPtr(const StreamContext&)> open_;
  std::function<void(std::vector<std::string>&)> list_own_fingerprints_;
};

}  // namespace

StreamTraits traits_after(const std::vector<StreamStagePtr>& parents) {
  StreamTraits traits;
  bool reads_ahead = !parents.empty();
  for (const StreamStagePtr& parent : parents) {
    const StreamTraits& other = parent->traits();
    reads_ahead &= other.read_options.uses_threads();
    traits.seeds.merge(other.seeds);
    traits.nesting.add_parent(other.nesting);
    traits.has_user_iterator |= other.has_user_iterator;
    traits.has_dear_state |= other.has_dear_state;
  }
  if (reads_ahead) traits.read_options = parents[0]->traits().read_options;
  return traits;
}

StreamStagePtr make_stream_stage(std::vector<StreamStagePtr> parents, std::string order,
                                 std::function<StreamPtr(const StreamContext&)> open,
                                 std::optional<StreamTraits> traits,
                                 std::function<void(std::vector<std::string>&)> list_fingerprints) {
  if (!traits) traits = traits_after(parents);
  return std::make_shared<GenericStage>(std::move(parents), std::move(order), std::move(open),
                                        *traits, std::move(list_fingerprints));
}

}  // namespace einkorn
