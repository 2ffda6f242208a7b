// The base of the ops that move an image's pixels. It knows which keys may share an op, which of
// them hold labels, and what follows the picture.
#pragma once

#include "einkorn/ops/fill.h"
#include "einkorn/ops/image/image_op.h"
#include "einkorn/ops/image/warp.h"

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
// The first of the words is the default.
Parameter interpolation(const std::vector<std::string>& words = {"bilinear", "bicubic", "nearest"});
// `first`, what every geometric op takes so that one set of keywords serves a whole chain, and
// `last`. An op that has the parameter "interpolation" or "fill" need not read it.
std::vector<Parameter> geometric(std::vector<Parameter> first,
                                 const std::vector<Parameter>& last = {});

class GeometricOp : public ImageOp {
 public:
  explicit GeometricOp(Parameters& given);

  void skip(PendingImages& images) const final;
  KeyList coordinate_keys() const final;

 protected:
  bool checks_shapes() const { return check_shapes_; }
  // Both return the size of the largest image. If shapes are checked, they refuse an image whose
  // channels come first.
  // This one throws if the sizes differ, whether shapes are checked or not.
  Size shared_size(PendingImages& images) const;
  // This one, if shapes are checked, throws if the aspect ratios differ.
  Size largest_size(PendingImages& images) const;
  // Call these within for_each_key, once one of those has seen every image.
  bool holds_labels(PendingImages& images, const std::string& key) const;
  bool is_named_as_picture(const std::string& key) const { return has_key(blended_, key); }

  // These change every image, and move the boxes and points, which are in the largest one's pixels.
  void crop(PendingImages& images, const std::function<Region(Size)>& region_of) const;
  void resize(PendingImages& images, const std::function<Size(Size)>& size_of) const;
  void mirror(PendingImages& images, bool flips) const;
  void warp(PendingImages& images, const Affine& source_of) const;
  // For an op that has drawn to do nothing. It gives the boxes and points the form that a move
  // does.
  void stay(PendingImages& images) const { mirror(images, false); }

  // The argument `size`, within the limit on pixels. An integer gives a square.
  Size read_size(Parameters& given) const;

 private:
  KeyExtent extent_of(PendingImages& images, const std::string& key) const;
  Interpolation interpolation_of(PendingImages& images, const std::string& key) const;
  Pixel fill_of(PendingImages& images, const std::string& key) const;
  Size reference_size(PendingImages& images) const;
  void move_coordinates(PendingImages& images, const Affine& move, Size result) const;
  bool may_hold_labels(PendingImages& images, const std::string& key) const;

  bool check_shapes_;
  KeyList nearest_;
  KeyList blended_;
  KeyList boxes_;
  KeyList points_;
  Interpolation interpolation_ = Interpolation::bilinear;
  Fill fill_;
};

}  // namespace einkorn::ops
