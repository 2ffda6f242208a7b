// The base of the ops that decode images, or change their geometry or their colours. Such an op
// only notes its change on a PendingImage, so any run of them fuses, together with a Normalize that
// follows.
#pragma once

#include <string>
#include <vector>

#include "einkorn/ops/image/pending_image.h"
#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {

// The images of one element that ops have touched. The element is not changed until the end.
class PendingImages {
 public:
  struct Entry {
    const std::string* key;
    PendingImage image;
  };

  explicit PendingImages(Element& element) : element_(element) {}

  // The keys must outlive this, and a reference lasts until the next call.
  PendingImage& at(const std::string& key);
  void add(const std::string& key, PendingImage image);

  // The same for boxes or points, which are moved at once.
  Tensor& coordinates(const std::string& key);
  void store_coordinates();

  Element& element() { return element_; }
  std::vector<Entry>& entries() { return entries_; }

 private:
  Element& element_;
  std::vector<Entry> entries_;
  std::vector<std::pair<const std::string*, Tensor>> coordinates_;
};

class ImageOp : public KeyedOp {
 public:
  using KeyedOp::KeyedOp;

  void apply(Element& element, OpContext& context) const final;
  Fusion fuse(std::span<const OpPtr> chain) const final;

  // `random` is null unless the op is random.
  virtual void plan(PendingImages& images, Random* random) const = 0;
  // In place of `plan` when it is not applied, so that boxes and points still get their form.
  virtual void skip(PendingImages& /*images*/) const {}
  virtual bool decodes() const { return false; }
  // The keys of the boxes and the points that it moves.
  virtual KeyList coordinate_keys() const { return {}; }
};

}  // namespace einkorn::ops
