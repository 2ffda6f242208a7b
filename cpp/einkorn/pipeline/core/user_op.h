// The bases of users' own transforms. Many threads call one at the same time, so its result must
// depend on its arguments alone. It may rearrange its element, but must not write to the memory of
// the arrays and bytes in it: new arrays come from `context.allocate`.
//
// What it throws fails that element. One that waits, for a disk or a network, overrides `needs` to
// return Needs::blocking. One that overrides `replaced_keys` writes straight into the batch.
#pragma once

#include "einkorn/definition/parameters.h"
#include "einkorn/pipeline/core/op.h"

namespace einkorn {

class UserOp : public Op {
 public:
  std::string name() const final { return name_; }
  bool is_random() const final { return role() == Role::random_map; }
  std::optional<Dict> parameters() const final { return parameters_; }
  void apply(Element& element, OpContext& context) const final;

  // For whoever makes the op. Without parameters it cannot be saved.
  void identify(std::string name, std::optional<Dict> parameters);

 private:
  virtual void run(Element& element, OpContext& context) const = 0;

  std::string name_ = "a C++ transform";
  std::optional<Dict> parameters_;
};

class Map : public UserOp {
 public:
  static constexpr Role own_role = Role::map;
  Role role() const final { return own_role; }
  virtual Element map(Element element, OpContext& context) const = 0;

 private:
  void run(Element& element, OpContext& context) const final;
};

class RandomMap : public UserOp {
 public:
  static constexpr Role own_role = Role::random_map;
  Role role() const final { return own_role; }
  // `random` is seeded for this element.
  virtual Element random_map(Element element, Random& random, OpContext& context) const = 0;

 private:
  void run(Element& element, OpContext& context) const final;
};

class Filter : public UserOp {
 public:
  static constexpr Role own_role = Role::filter;
  Role role() const final { return own_role; }
  // Whether to keep the element, of which this is a copy that shares its arrays.
  virtual bool filter(Element element) const = 0;

 private:
  void run(Element& element, OpContext& context) const final;
};

class FlatMap : public UserOp {
 public:
  static constexpr Role own_role = Role::flat_map;
  Role role() const final { return own_role; }
  virtual std::vector<Element> flat_map(Element element) const = 0;
  // The most outputs of one element, which a MapDataset needs to know.
  virtual std::optional<std::int64_t> max_fan_out() const { return std::nullopt; }

 private:
  void run(Element& element, OpContext& context) const final;
};

}  // namespace einkorn
