// A transform of one element. Ops are immutable, and many threads apply one at the same time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "einkorn/base/element.h"
#include "einkorn/pipeline/core/needs.h"

namespace einkorn {

// An element's stream of random bits.
class Random {
 public:
  virtual ~Random() = default;
  // What NumPy's BitGenerator.random_raw() would give.
  virtual std::uint64_t next() = 0;

  // In [0, 1), as NumPy's Generator.random().
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  // In [0, bound), from one draw. The bias is below bound / 2^64.
  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }
};

// What an op gets besides its element. One serves one element.
class OpContext {
 public:
  virtual ~OpContext() = default;

  // The generator of a random op. A fused op passes the place of the member that draws, counting
  // from 0 over all that it replaced, and draws for its members in their order: they may share one.
  virtual Random& random(std::size_t member) = 0;

  // Uninitialised memory for a result of the op. Where the op is the last to touch that value
  // before a batch, this is the element's slot of the batch. Scratch memory must not come from
  // here.
  virtual Tensor allocate(DType dtype, const Shape& shape) = 0;
  // A filter calls this for an element that it rejects.
  virtual void drop() {}
};

// The method of a dataset that takes an op. For flat_map, the op gives a List.
enum class Role : std::uint8_t { map, map_with_index, random_map, filter, flat_map };

inline std::string_view role_name(Role role) {
  constexpr std::string_view names[] = {"map", "map_with_index", "random_map", "filter",
                                        "flat_map"};
  return names[static_cast<std::size_t>(role)];
}

class Op;
using OpPtr = std::shared_ptr<const Op>;

// One op that stands for `count` in a row.
struct Fusion {
  OpPtr op;
  std::size_t count = 0;
};

class Op {
 public:
  virtual ~Op() = default;

  // As the user knows it: "DecodeImage".
  virtual std::string name() const = 0;
  virtual bool is_random() const { return false; }
  virtual Role role() const { return is_random() ? Role::random_map : Role::map; }
  virtual Needs needs() const { return Needs::compute; }
  // What makes it again under its name, or nothing if it cannot be saved.
  virtual std::optional<Dict> parameters() const { return std::nullopt; }

  // Replaces `element` by the result. The op may rearrange the tree, but
  // never writes to the memory of a leaf. It throws an Error whose message begins with its name;
  // the pipeline adds the file and the record.
  virtual void apply(Element& element, OpContext& context) const = 0;

  // `chain` begins with this op. Returns one op with the very same results and errors as the first
  // two or more of the chain, if it knows a faster one.
  virtual Fusion fuse(std::span<const OpPtr> /*chain*/) const { return {}; }
  // The same for the op that comes before `self`, which is this one, and for this. Null if it knows
  // none.
  virtual OpPtr follow(const Fusion& /*before*/, const OpPtr& /*self*/) const { return nullptr; }

  // Whether it can work on the members of a batch after they have been stacked. apply_to_batch then
  // gives what stacking their results would, or throws an Error, and they are taken one by one.
  virtual bool takes_batches() const { return false; }
  virtual void apply_to_batch(Element& batch, OpContext& context) const { apply(batch, context); }

  // Whether its element may be a LentFile.
  virtual bool takes_lent_file() const { return false; }

  // The keys whose values it replaces by new tensors; "" stands for the element itself. Of the ops
  // before a batch, the last that replaces a key gets to write into the batch.
  virtual std::vector<std::string> replaced_keys() const { return {}; }
};

}  // namespace einkorn
