// The base of the ops that crop, resize or mirror images. It knows which keys may share an op, and
// which of them hold labels.
#pragma once

#include "einkorn/ops/image/image_op.h"

namespace einkorn::ops {

// The shape of an array, and its lengths along two axes that an op changes.
struct KeyExtent {
  const std::string* key;
  Shape shape;
  Size size;
};

// Throws unless `extent` could be a picture of what `reference` shows, at some resolution.
void check_proportions(const KeyExtent& extent, const KeyExtent& reference);

// An integer or (height, width).
Parameter picture_size();
// Every geometric op ends with these two, so that one set of keywords serves a whole chain.
Parameter nearest();
Parameter check_shapes();

class GeometricOp : public ImageOp {
 public:
  explicit GeometricOp(Parameters& given);

 protected:
  bool checks_shapes() const { return check_shapes_; }
  // Both return the size of the largest image. If shapes are checked, they refuse an image whose
  // channels come first.
  // This one throws if the sizes differ, whether shapes are checked or not.
  Size shared_size(PendingImages& images) const;
  // This one, if shapes are checked, throws if the aspect ratios differ.
  Size largest_size(PendingImages& images) const;
  // Call it within for_each_key, once one of those has seen every image.
  Interpolation interpolation_of(PendingImages& images, const std::string& key) const;

  // The argument `size`, within the limit on pixels. An integer gives a square.
  Size read_size(Parameters& given) const;

 private:
  KeyExtent extent_of(PendingImages& images, const std::string& key) const;
  bool takes_nearest(PendingImages& images, const std::string& key) const;
  bool may_hold_labels(PendingImages& images, const std::string& key) const;

  bool check_shapes_;
  KeyList nearest_;
  KeyList blended_;
};

}  // namespace einkorn::ops
