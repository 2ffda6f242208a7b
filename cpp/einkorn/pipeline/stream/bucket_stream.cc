// Batches of elements of about one length.
//
// An element of a rare length may wait for long, so a state does not go back to the oldest. It has
// the parent's position at the start of each block of elements in which some still wait, and a bit
// for each of those. A restore reads only such blocks again.
#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <deque>

#include "einkorn/pipeline/core/batching.h"
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

const StateForm bucket_form("bucket_by_length", {"taken", "blocks"});
const StateForm block_form("a block of bucket_by_length", {"number", "parent", "waiting"});

struct BucketRules {
  struct Bucket {
    std::int64_t bound;
    std::size_t batch_size;
    BatchForm form;
  };

  std::string key;
  int axis;
  bool drops_remainder;
  std::vector<Bucket> buckets{};
};

class BucketStream final : public ChainedStream {
 public:
  BucketStream(StreamPtr parent, const StreamContext& context,
               std::shared_ptr<const BucketRules> rules)
      : ChainedStream(std::move(parent)),
        statistics_(context.statistics),
        rules_(std::move(rules)),
        buckets_(rules_->buckets.size()) {}

  bool next(Item& item) override {
    while (true) {
      for (std::size_t i = 0; i < buckets_.size(); ++i) {
        if (buckets_[i].size() >= rules_->buckets[i].batch_size) return give_batch(i, item), true;
      }
      const bool is_new = unread_.empty();
      const std::int64_t number = is_new ? taken_ : unread_.front();
      move_parent_to(number);
      Block& block = block_of(number);
      Item member;
      if (!parent_->next(member)) {
        if (!is_new) refuse_shorter_parent();
        return give_remainder(item);
      }
      ++parent_at_;
      is_new ? static_cast<void>(++taken_) : unread_.pop_front();
      const std::optional<std::size_t> chosen = find_bucket(member);
      block.waiting[number % block_size] = chosen.has_value();
      if (chosen) {
        buckets_[*chosen].push_back({number, std::move(member)});
      } else {
        item = std::move(member);
      }
      if (taken_ % block_size == 0) forget_blocks();
      if (!chosen) return true;
    }
  }

  State state() override {
    // At the start of a block, the parent is there.
    block_of(taken_);
    List blocks;
    for (const auto& [number, block] : blocks_) {
      if (block.waiting.none() && number != taken_ / block_size) continue;
      std::string digits;
      for (std::size_t bit = 0; bit < block_size; bit += 4)
        digits += hex_digits[(block.waiting >> bit & Bits(15)).to_ulong()];
      digits.erase(digits.find_last_not_of('0') + 1);
      blocks.values.push_back(block_form.make(number, block.start, make_string(digits)));
    }
    return bucket_form.make(taken_, std::move(blocks));
  }

  void restore(const State& state) override {
    for (std::vector<Waiting>& bucket : buckets_) bucket.clear();
    blocks_.clear();
    unread_.clear();
    taken_ = bucket_form.integer(state, "taken");
    for (const State& saved : bucket_form.list(state, "blocks", -1)) restore_block(saved);
    if (!blocks_.contains(taken_ / block_size)) bucket_form.refuse("it lacks its last block");
    parent_at_ = blocks_.begin()->first * block_size;
    parent_->restore(blocks_.begin()->second.start);
  }

 private:
  static constexpr std::int64_t block_size = 256;
  static constexpr std::string_view hex_digits = "0123456789abcdef";
  using Bits = std::bitset<block_size>;

  struct Block {
    State start;
    Bits waiting;
  };

  struct Waiting {
    std::int64_t number;
    Item item;
  };

  // One that is new begins where the parent is.
  Block& block_of(std::int64_t element) {
    const auto found = blocks_.find(element / block_size);
    return found != blocks_.end()
               ? found->second
               : blocks_.emplace(element / block_size, Block{parent_->state(), {}}).first->second;
  }

  void forget_blocks() {
    std::erase_if(blocks_, [&](const auto& entry) {
      return entry.second.waiting.none() && entry.first < taken_ / block_size;
    });
  }

  void restore_block(const State& saved) {
    const std::int64_t number = block_form.integer(saved, "number", taken_ / block_size);
    Element waiting = block_form.field(saved, "waiting");
    waiting.coerce();
    const std::string_view digits =
        waiting.get<String>() != nullptr ? waiting.get<String>()->buffer.view() : "?";
    if (digits.size() > block_size / 4 || digits.find_first_not_of(hex_digits) != digits.npos ||
        (!blocks_.empty() && number <= blocks_.rbegin()->first)) {
      block_form.refuse("it is out of order, or its bits are damaged");
    }
    Block& block = blocks_[number] = {block_form.field(saved, "parent"), {}};
    for (std::size_t bit = 0; bit < 4 * digits.size(); ++bit) {
      block.waiting[bit] = (hex_digits.find(digits[bit / 4]) >> bit % 4 & 1) != 0;
      if (block.waiting[bit])
        unread_.push_back(number * block_size + static_cast<std::int64_t>(bit));
    }
    if (!unread_.empty() && unread_.back() >= taken_)
      block_form.refuse("an element waits that has not been taken");
  }

  [[noreturn]] static void refuse_shorter_parent() {
    throw ConflictError(
        "bucket_by_length: its input ends before the saved position, so it has changed");
  }

  void move_parent_to(std::int64_t element) {
    if (const std::int64_t start = element / block_size * block_size; parent_at_ < start) {
      parent_->restore(blocks_.at(element / block_size).start);
      parent_at_ = start;
    }
    for (; parent_at_ < element; ++parent_at_) {
      if (Item passed; !parent_->next(passed)) refuse_shorter_parent();
    }
  }

  // Nothing if the element has failed, or fails here.
  std::optional<std::size_t> find_bucket(Item& member) {
    if (member.error) return std::nullopt;
    try {
      const Shape shape =
          (rules_->key.empty() ? member.value : member.value.as_dict().at(rules_->key))
              .as_tensor()
              .shape;
      const std::int64_t length = shape[axis_in(shape, rules_->axis)];
      const auto found =
          std::ranges::lower_bound(rules_->buckets, length, {}, &BucketRules::Bucket::bound);
      if (found != rules_->buckets.end()) return found - rules_->buckets.begin();
      throw InvalidArgumentError(
          fmt::format("its length, {}, is over the last boundary, {}; filter or slice it first",
                      length, rules_->buckets.back().bound));
    } catch (const Error& error) {
      member.fail(annotated_by_stage(error), "bucket_by_length");
      member.locate_error();
      return std::nullopt;
    }
  }

  static std::exception_ptr annotated_by_stage(const Error& error) try {
    throw_error(error.kind(), std::string("bucket_by_length: ") + error.what());
  } catch (const Error&) {
    return std::current_exception();
  }

  void give_batch(std::size_t chosen, Item& item) {
    // The members stay until it is made, since an interrupt must lose none.
    std::vector<Item> members;
    for (const Waiting& waiting : buckets_[chosen]) members.push_back(waiting.item.clone());
    item = make_batch(members, nullptr, rules_->buckets[chosen].form, RunContext{&counted_});
    item.locate_error();
    statistics_->absorb(counted_);
    empty_bucket(chosen);
  }

  void empty_bucket(std::size_t chosen) {
    for (const Waiting& waiting : buckets_[chosen])
      blocks_.at(waiting.number / block_size).waiting[waiting.number % block_size] = false;
    buckets_[chosen].clear();
  }

  bool give_remainder(Item& item) {
    for (std::size_t i = 0; i < buckets_.size(); ++i) {
      if (rules_->drops_remainder) empty_bucket(i);
      if (!buckets_[i].empty()) return give_batch(i, item), true;
    }
    return false;
  }

  std::shared_ptr<Statistics> statistics_;
  LocalStatistics counted_;
  std::shared_ptr<const BucketRules> rules_;
  std::vector<std::vector<Waiting>> buckets_;
  std::map<std::int64_t, Block> blocks_;
  std::deque<std::int64_t>
      unread_;  // After a restore, those that wait and have not been read again.
  std::int64_t taken_ = 0;
  std::int64_t parent_at_ = 0;
};

StreamStagePtr build_buckets(StageArguments& given) {
  const auto bounds = given.get<std::vector<std::int64_t>>("boundaries");
  const auto sizes = given.get<std::vector<std::size_t>>("batch_sizes");
  if (bounds.empty() || std::ranges::adjacent_find(bounds, std::greater_equal()) != bounds.end()) {
    throw InvalidArgumentError("bucket_by_length: the boundaries must rise");
  }
  if (sizes.size() != 1 && sizes.size() != bounds.size()) {
    throw InvalidArgumentError(
        fmt::format("bucket_by_length: give one batch size, or one for each of the {} boundaries, "
                    "each of which is its bucket's greatest length",
                    bounds.size()));
  }
  const auto rules = std::make_shared<BucketRules>(
      BucketRules{given.get<std::optional<std::string>>("key").value_or(""), given.get<int>("axis"),
                  given.get<bool>("drop_remainder")});
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const auto padding = std::make_shared<BatchPadding>(given);
    padding->fix_length(rules->key, rules->axis, bounds[i]);
    rules->buckets.push_back({bounds[i], sizes[i % sizes.size()], {.padding = padding}});
  }
  const StreamStagePtr parent = given.stream();
  return make_stream_stage(
      {{parent},
       opening_over<BucketStream>(parent, rules),
       fmt::format("bucket_by_length(key={}, axis={}, boundaries={}, batch_sizes={})",
                   quote(rules->key), rules->axis, fmt::join(bounds, " "), fmt::join(sizes, " "))});
}

Parameter without_default(Parameter parameter) {
  parameter.default_value.reset();
  return parameter;
}

const Registered bucket_by_length = stream_stage(
    "bucket_by_length",
    padding_parameters({without_default(text("key").or_none()),
                        list_of(integer("boundaries").at_least(1).at_most(1 << 30)),
                        list_of(integer("batch_sizes").at_least(1)), integer("axis").by_default(0),
                        flag("drop_remainder").by_default(false)},
                       true),
    build_buckets);

}  // namespace
}  // namespace einkorn
