// Iterators, and transforms that are called by hand.
#include <condition_variable>

#include "einkorn/api/access.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/step.h"
#include "einkorn/pipeline/graph/iterator.h"
#include "einkorn/saving/json_text.h"

namespace einkorn {
namespace {

Element apply_once(const OpPtr& op, Element element, const std::optional<Seed>& seed, Index index) {
  if (!op) throw InvalidArgumentError("a transform is null");
  if (op->is_random() && !seed) {
    throw InvalidArgumentError(op->name() + ": it is random, so pass a seed and an index");
  }
  const Step step = make_step(op, seed, true);
  Item item;
  item.index = index;
  StepContext context({&step, 1}, item, -1, 0);
  op->apply(element, context);
  return element;
}

// Python's json module writes a tuple as a list, and so does a state here.
void make_lists_plain(Element& value) {
  auto* dict = value.get<Dict>();
  auto* list = value.get<List>();
  if (list != nullptr) list->kind = List::Kind::list;
  if (dict == nullptr && list == nullptr) return;
  for (Element& child : dict != nullptr ? dict->values : list->values) make_lists_plain(child);
}

}  // namespace

Element Transform::operator()(Element element) const {
  return apply_once(op_, std::move(element), std::nullopt, 0);
}

Element Transform::operator()(Element element, std::uint64_t seed, std::uint64_t index) const {
  return apply_once(op_, std::move(element), Seed::parse(std::to_string(seed)), index);
}

// Whatever works for an iterator shares its statistics, so the work is over when those go.
struct DatasetIterator::Running {
  struct Ending {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_over = false;
  };

  explicit Running(const DatasetNode& node) {
    StreamContext context;
    context.filter_limits = node.filter_limits();
    context.statistics = {new Statistics, [ending = ending](const Statistics* statistics) {
                            delete statistics;
                            const std::lock_guard lock(ending->mutex);
                            ending->is_over = true;
                            ending->changed.notify_all();
                          }};
    iterator.emplace(node.built.as_stream(), std::move(context), true);
  }

  ~Running() {
    iterator->close();
    iterator.reset();
    if (process != fork_generation()) return;
    std::unique_lock lock(ending->mutex);
    ending->changed.wait(lock, [&] { return ending->is_over; });
  }

  std::shared_ptr<Ending> ending = std::make_shared<Ending>();
  std::uint64_t process = fork_generation();
  std::optional<Iterator> iterator;
};

DatasetIterator::DatasetIterator(const DatasetNode& node)
    : running_(std::make_unique<Running>(node)) {}
DatasetIterator::DatasetIterator(DatasetIterator&&) noexcept = default;
DatasetIterator& DatasetIterator::operator=(DatasetIterator&&) noexcept = default;
DatasetIterator::~DatasetIterator() = default;

std::optional<Element> DatasetIterator::next() {
  std::optional<Item> item = running_->iterator->next();
  if (!item) return std::nullopt;
  return std::optional<Element>(std::in_place, std::move(item->value));
}

std::string DatasetIterator::get_state() {
  State state = running_->iterator->state();
  make_lists_plain(state);
  return write_json_text(state);
}

void DatasetIterator::set_state(std::string_view json, bool check) {
  State state;
  try {
    state = read_json_text(json);
  } catch (const Error& error) {
    throw_error(error.kind(), std::string("set_state: ") + error.what());
  }
  running_->iterator->restore(std::move(state), check);
}

std::vector<StageStats> DatasetIterator::stats() const {
  std::vector<StageStats> stages;
  const LocalStatistics counted = running_->iterator->statistics().snapshot();
  for (const auto& [name, needs, counts] : counted.rows()) {
    stages.push_back({name, counts.seconds, counts.elements, counts.errors});
  }
  return stages;
}

}  // namespace einkorn
