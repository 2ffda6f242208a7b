#include "einkorn/pipeline/map/lengths.h"

#include <fmt/core.h>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/codec/digest.h"
#include "einkorn/codec/integers.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/iterator.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

[[noreturn]] void refuse_lengths(const std::string& reason) {
  throw InvalidArgumentError("with_lengths: " + reason);
}

class LengthsStage final : public MapStage, public HasBlocks {
 public:
  // `owner` is the source whose array it is, if any.
  LengthsStage(const MapStagePtr& parent, Tensor lengths, SourcePtr owner)
      : MapStage({parent}, parent->size(), ""),
        lengths_(std::move(lengths)),
        owner_(std::move(owner)) {
    require_measurable(*parent, "with_lengths");
    if (lengths_.shape != Shape{size()} || (size() > 0 && !is_integer(lengths_.dtype))) {
      refuse_lengths(fmt::format("it needs an integer for each of {} documents, but got {}", size(),
                                 Element(lengths_).describe()));
    }
    traits_.lengths = KnownLengths::of_any_key;
  }

  void digest_lengths(std::string& digests) const override {
    check_mapped_file();
    digests += fmt::format("{} {} ", dtype_name(lengths_.dtype),
                           digest_in_parallel(lengths_.buffer.view()));
  }

  std::vector<std::int64_t> block_starts() const override { return block_starts_of(parents()[0]); }

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override { return index; }

  void read_run(Run run, RunContext& context) const override {
    if (!context.measures) return parent().read(run, context);
    try {
      check_mapped_file();
      with_integer_type(lengths_.dtype,
                        [&](auto zero) { look_up(run, lengths_.data<decltype(zero)>()); });
    } catch (const Error&) {
      for (Item& item : run) item.error = capture_error();
    }
  }

  template <typename T>
  void look_up(Run run, const T* lengths) const {
    for (Item& item : run) {
      const auto [epoch, document] = split_epoch(item.index, size());
      if (epoch != 0 && !traits_.same_each_epoch) {
        refuse_lengths(
            "later epochs have another order than the lengths; attach them before the shuffle or "
            "mix");
      }
      item.index = document;
      __builtin_prefetch(lengths + document);
    }
    for (Item& item : run) {
      const auto document = static_cast<std::int64_t>(item.index);
      item.index = lengths[document];
      item.origin = {};
      if (item.index < 0)
        refuse_lengths(
            fmt::format("document {} has the length {}", document, index_text(item.index)));
    }
  }

  // A source of a map looks at the file before each read, since a cut one would crash the process.
  void check_mapped_file() const {
    if (owner_ && owner_->needs() == Needs::blocking && size() > 0)
      read_element(*source_stage(owner_), 0);
  }

  Tensor lengths_;
  SourcePtr owner_;
};

class CountTokens final : public Op {
 public:
  explicit CountTokens(std::string key) : key_(std::move(key)) {}

  std::string name() const override { return "measure_lengths"; }
  void apply(Element& document, OpContext& /*context*/) const override {
    try {
      document = std::int64_t{sequence_in(document, key_).shape[0]};
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("{}: {}", name(), error.what()));
    }
  }

 private:
  std::string key_;
};

// Its elements are integers. None counts as 0.
Tensor read_integers(const MapStagePtr& dataset) {
  Tensor all = Tensor::allocate(DType::int64, {dataset->size()});
  Iterator iterator(iterate_stage(dataset, {}, true, {}), {}, false);
  for (std::int64_t& value :
       std::span(all.data<std::int64_t>(), static_cast<std::size_t>(dataset->size()))) {
    Element element = std::move(iterator.next().value_or(Item()).value);
    value = 0;
    if (element.is_none()) continue;
    const Tensor& number = element.as_tensor();
    if (number.shape.rank() > 0 || !is_integer(number.dtype)) {
      refuse_lengths("a length must be an integer, but is " + element.describe());
    }
    convert_integers(number.dtype, number.buffer.data(), DType::int64, &value, 1);
  }
  return all;
}

}  // namespace

void require_measurable(const MapStage& dataset, std::string_view caller) {
  if (dataset.size() <= max_documents) return;
  if (dataset.size() > infinite_size / 2) {
    throw InvalidArgumentError(
        fmt::format("{}: the dataset is endless; call `repeat` afterwards", caller));
  }
  throw LimitExceededError(fmt::format("{}: the dataset has {} documents, and the most is 2^35",
                                       caller, dataset.size()));
}

bool knows_lengths(const MapStage& dataset, const std::vector<std::string>& keys) {
  const KnownLengths known = dataset.traits().lengths;
  return known == KnownLengths::of_any_key ||
         (known == KnownLengths::of_tokens && keys.size() == 1 && keys[0] == tokens_key);
}

void look_up_lengths(const MapStage& dataset, Run run) {
  RunContext context{.measures = true};
  dataset.read(run, context);
}

void for_each_window(const MapStage& dataset, std::int64_t window,
                     const std::function<void(std::size_t, std::span<std::int64_t>)>& visit) {
  constexpr std::int64_t windows_per_task = 16;
  constexpr std::int64_t run_length = 256;  // So that the items stay in the nearest caches.
  const std::int64_t size = dataset.size();
  const std::int64_t task_size = window * windows_per_task;
  const auto look_up = [&](std::int64_t first, std::span<std::int64_t> lengths, Run run) {
    for (std::size_t i = 0; i < run.size(); ++i)
      run[i].index = first + static_cast<std::int64_t>(i);
    look_up_lengths(dataset, run);
    for (std::size_t i = 0; i < run.size(); ++i) {
      if (run[i].error) std::rethrow_exception(run[i].error);
      if (run[i].index > max_document_tokens)
        throw LimitExceededError("a document has over 2^48 tokens");
      lengths[i] = static_cast<std::int64_t>(run[i].index);
    }
  };
  awaiting_for(static_cast<std::size_t>((size + task_size - 1) / task_size), core_count(),
               [&](std::size_t task) {
                 check_interrupt();
                 std::vector<Item> items(static_cast<std::size_t>(std::min(run_length, size)));
                 std::vector<std::int64_t> lengths;
                 const std::int64_t begin = static_cast<std::int64_t>(task) * task_size;
                 for (std::int64_t first = begin; first < std::min(size, begin + task_size);
                      first += window) {
                   lengths.resize(static_cast<std::size_t>(std::min(window, size - first)));
                   for (std::size_t at = 0; at < lengths.size(); at += items.size()) {
                     look_up(first + static_cast<std::int64_t>(at), std::span(lengths).subspan(at),
                             Run(items).first(std::min(items.size(), lengths.size() - at)));
                   }
                   visit(static_cast<std::size_t>(first / window), lengths);
                 }
               });
}

Tensor measure_lengths(const MapStagePtr& dataset, const std::string& key) {
  require_measurable(*dataset, "measure_lengths");
  if (!knows_lengths(*dataset, {key})) {
    return read_integers(
        transform_stage(dataset, make_step(std::make_shared<CountTokens>(key), {}, false)));
  }
  constexpr std::size_t window = 8192;
  Tensor all = Tensor::allocate(DType::int64, {dataset->size()});
  for_each_window(*dataset, window, [&](std::size_t number, std::span<std::int64_t> lengths) {
    std::ranges::copy(lengths, all.data<std::int64_t>() + number * window);
  });
  return all;
}

MapStagePtr lengths_stage(MapStagePtr dataset, SourcePtr lengths) {
  const auto* rows = dynamic_cast<const HasArray*>(lengths.get());
  if (rows != nullptr && rows->array() != nullptr) {
    return std::make_shared<LengthsStage>(std::move(dataset), *rows->array(), lengths);
  }
  const MapStagePtr stored = source_stage(std::move(lengths));
  require_measurable(*stored, "with_lengths");
  return lengths_stage(std::move(dataset), read_integers(stored));
}

MapStagePtr lengths_stage(MapStagePtr dataset, Tensor lengths) {
  return std::make_shared<LengthsStage>(std::move(dataset), std::move(lengths), nullptr);
}

Tensor& sequence_in(Element& document, const std::string& key) {
  Element& value = document.as_dict().at(key);
  value.coerce();
  if (value.is_none()) value = Tensor::allocate(DType::int32, {0});
  const bool is_text = value.get<String>() != nullptr || value.get<Bytes>() != nullptr;
  if (is_text || value.as_tensor().shape.rank() != 1) {
    throw WrongTypeError(fmt::format("the key {} must hold an array of one axis, but has {}{}",
                                     quote(key), value.describe(),
                                     is_text ? "; tokenize it first" : ""));
  }
  return value.as_tensor();
}

std::string digest_in_parallel(std::string_view bytes) {
  constexpr std::size_t piece = 4 << 20;
  std::vector<std::uint64_t> digests((bytes.size() + piece - 1) / piece);
  awaiting_for(digests.size(), core_count(), [&](std::size_t i) {
    check_interrupt();
    digests[i] = short_digest(bytes.substr(i * piece, piece));
  });
  return content_digest({reinterpret_cast<const char*>(digests.data()), 8 * digests.size()});
}

namespace {

MapStagePtr build_with_lengths(StageArguments& given) {
  return lengths_stage(given.map(), given.object("source")->source);
}

const Registered with_lengths =
    map_stage("with_lengths", {object("source", Holds::source)}, build_with_lengths)
        .with(StageDefinition::keeps_elements | StageDefinition::adds_no_depth);

}  // namespace
}  // namespace einkorn
