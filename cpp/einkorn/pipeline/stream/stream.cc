#include "einkorn/pipeline/stream/stream.h"

namespace einkorn {
namespace {

class GenericStage final : public StreamStage {
 public:
  GenericStage(std::vector<StreamStagePtr> parents, std::string order,
               std::function<StreamPtr(const StreamContext&)> open, ReadOptions options)
      : parents_(std::move(parents)),
        order_(std::move(order)),
        open_(std::move(open)),
        options_(options) {}

  StreamPtr open(const StreamContext& context) const override { return open_(context); }
  ReadOptions read_options() const override { return options_; }

  void describe_order(std::vector<std::string>& lines) const override {
    for (const StreamStagePtr& parent : parents_) parent->describe_order(lines);
    if (!order_.empty()) lines.push_back(order_);
  }

 private:
  std::vector<StreamStagePtr> parents_;
  std::string order_;
  std::function<StreamPtr(const StreamContext&)> open_;
  ReadOptions options_;
};

ReadOptions most_cautious(const std::vector<StreamStagePtr>& stages) {
  for (const StreamStagePtr& stage : stages) {
    if (!stage->read_options().uses_threads()) return ReadOptions::inline_reads();
  }
  return stages.empty() ? ReadOptions::inline_reads() : stages[0]->read_options();
}

}  // namespace

StreamStagePtr make_stream_stage(std::vector<StreamStagePtr> parents, std::string order,
                                 std::function<StreamPtr(const StreamContext&)> open,
                                 std::optional<ReadOptions> options) {
  const ReadOptions after = options.value_or(most_cautious(parents));
  return std::make_shared<GenericStage>(std::move(parents), std::move(order), std::move(open),
                                        after);
}

}  // namespace einkorn
