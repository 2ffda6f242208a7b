// Changes to the colours of a pending image, with the results of Pillow's ImageEnhance and
// ImageOps. The statistics of a clip are those of all its frames.
#pragma once

#include "einkorn/ops/image/image_op.h"

namespace einkorn::ops {

// Throws unless it is uint8, and grey or RGB. The functions below need that.
void require_colours(const PendingImage& image);

// A factor of 1 changes nothing.
void scale_brightness(PendingImage& image, double factor);
void scale_contrast(PendingImage& image, double factor);
void scale_saturation(PendingImage& image, double factor);
void scale_sharpness(PendingImage& image, double factor);
// By that share of a turn.
void turn_hue(PendingImage& image, double share);
void keep_high_bits(PendingImage& image, int bits);
void invert_from(PendingImage& image, double threshold);
void stretch_levels(PendingImage& image);
void equalize_levels(PendingImage& image);

// An op that changes colours, and leaves labels as they are.
class ColourOp : public ImageOp {
 public:
  using ImageOp::ImageOp;

 protected:
  template <typename Change>
  void for_each_picture(PendingImages& images, Change change) const {
    for_each_key([&](const std::string& key) {
      PendingImage& image = images.at(key);
      if (image.meaning().are_labels) return;
      require_colours(image);
      change(image);
    });
  }
};

}  // namespace einkorn::ops
