// Makes JPEG files of every kind that libjpeg can write.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "einkorn/base/tensor.h"

namespace einkorn::testing {

struct JpegKind {
  int horizontal_sampling = 2;
  int vertical_sampling = 2;
  bool progressive = false;
  bool arithmetic = false;
  unsigned restart_interval = 0;
};

// `pixels` has 1, 3 or 4 channels.
inline std::string write_jpeg(const Tensor& pixels, const JpegKind& kind = {}) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &data, &size);
  info.image_height = static_cast<JDIMENSION>(pixels.shape[0]);
  info.image_width = static_cast<JDIMENSION>(pixels.shape[1]);
  info.input_components = static_cast<int>(pixels.shape[2]);
  info.in_color_space = pixels.shape[2] == 1   ? JCS_GRAYSCALE
                        : pixels.shape[2] == 3 ? JCS_RGB
                                               : JCS_CMYK;
  jpeg_set_defaults(&info);
  info.comp_info[0].h_samp_factor = kind.horizontal_sampling;
  info.comp_info[0].v_samp_factor = kind.vertical_sampling;
  info.arith_code = kind.arithmetic ? TRUE : FALSE;
  info.restart_interval = kind.restart_interval;
  if (kind.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    JSAMPROW row = pixels.row(info.next_scanline).buffer.data();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<const char*>(data), size);
  std::free(data);
  return file;
}

}  // namespace einkorn::testing
