// A random-access dataset: the native form of a MapDataset. Stages are immutable, and many threads
// read one at the same time.
//
// There is no bounds check. An index past the size means a later epoch, and is handed down to the
// source, which reduces it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "einkorn/pipeline/core/nesting.h"
#include "einkorn/pipeline/core/run_context.h"
#include "einkorn/pipeline/core/source.h"
#include "einkorn/pipeline/state/order_stamp.h"

namespace einkorn {

class MapStage;
using MapStagePtr = std::shared_ptr<const MapStage>;

// Of which key of its elements a stage can say the lengths without reading them. See lengths.h.
enum class KnownLengths : std::uint8_t { none, of_tokens, of_any_key };

// What the planner knows of a stage together with all that is under it.
struct MapTraits {
  Needs needs = Needs::compute;
  bool filters = false;          // It gives None for elements that it drops.
  bool same_each_epoch = true;   // An index means the same record in every epoch.
  bool wants_long_runs = false;  // See Source.
  bool is_remote = false;        // See Source.
  double records_per_element = 1;
  // The steps after it take this many at a time, so that those stay in the nearest caches.
  std::size_t best_run = SIZE_MAX;
  SeedTraits seeds{};
  Nesting nesting{};
  KnownLengths lengths = KnownLengths::none;
  bool lends_files = false;  // See lent_file.h.
  bool stacks = false;       // Its read_stacked may succeed.
};

class MapStage {
 public:
  virtual ~MapStage() = default;

  std::int64_t size() const { return size_; }
  const MapTraits& traits() const { return traits_; }
  const std::vector<MapStagePtr>& parents() const { return parents_; }

  // Sets each item's value or error, from its index, which it may overwrite. The items are fresh.
  void read(Run run, RunContext& context) const;

  // As Source::read_stacked. It may overwrite the members' indices, and sets no value or error.
  virtual std::optional<Element> read_stacked(Run /*members*/,
                                              const RunContext& /*context*/) const {
    return std::nullopt;
  }

  // For saved states, these append what fixes the order of this stage and those under it, and the
  // Source::fingerprint of the data that they read.
  virtual void describe_order(OrderLines& lines) const;
  virtual void list_fingerprints(OrderLines& fingerprints) const;
  virtual void list_sources(std::vector<const Source*>& sources) const;
  // If its lengths are known: appends what fixes them, together with its order.
  virtual void digest_lengths(std::string& digests) const;

 protected:
  // The traits start as the parents' together.
  MapStage(std::vector<MapStagePtr> parents, std::int64_t size, std::string order);
  const MapStage& parent() const { return *parents_[0]; }

  // For a stage that only chooses among its parents' elements.
  void pass_elements_on();
  // For one that reads its parents in order, and so begins alike if they grow: an index before
  // which it reads nothing of theirs from `index` on. Nothing for any other stage.
  virtual std::optional<std::int64_t> first_to_reach(std::int64_t /*index*/) const { return {}; }
  // Its line in saved states. A stage overrides it if that is dear to make.
  virtual std::string order() const { return order_; }
  // The stage is not empty.
  virtual void read_run(Run run, RunContext& context) const = 0;

  MapTraits traits_;
  Leeway leeway_ = Leeway::none;  // That of its line in saved states.

 private:
  std::vector<MapStagePtr> parents_;
  std::int64_t size_;
  std::string order_;
};

// Reads one element on the calling thread. Throws its error, if it has one.
Element read_element(const MapStage& stage, Index index, const Reseeding& reseeding = {});

// Throws unless `value` is at least 1. `what` is like "batch: batch_size".
void require_positive(std::int64_t value, std::string_view what);

}  // namespace einkorn
