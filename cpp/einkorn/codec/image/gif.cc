// The first frame of a GIF, on its canvas.
#include <fmt/core.h>
#include <gif_lib.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/whole_reader.h"

namespace einkorn {
namespace {

class GifReader final : public WholeImageReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, supply, &error));
    if (!gif_) fail(error);
    while (!reach_frame()) {
    }
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width <= 0 || frame.Height <= 0) throw CorruptDataError("the image has no pixels");
    // Viewers enlarge a canvas that is too small.
    set_indices(std::max(gif_->SHeight, frame.Top + frame.Height),
                std::max(gif_->SWidth, frame.Left + frame.Width),
                colours_of(frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap));
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int supply(GifFileType* gif, GifByteType* out, int wanted) {
    std::string_view& unread = static_cast<GifReader*>(gif->UserData)->unread_;
    const std::size_t count = unread.copy(reinterpret_cast<char*>(out), wanted);
    unread.remove_prefix(count);
    return static_cast<int>(count);
  }

  [[noreturn]] void fail(int error) const {
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    if (unread_.empty()) throw CorruptDataError("the GIF is cut short");
    const char* cause = GifErrorString(error);
    throw CorruptDataError(fmt::format("the GIF is damaged: {}", cause != nullptr ? cause : "?"));
  }

  void check(int status) const {
    if (status == GIF_ERROR) fail(gif_->Error);
  }

  // Reads one record. Stray bytes between records are passed over.
  bool reach_frame() {
    GifRecordType type{};
    if (DGifGetRecordType(gif_.get(), &type) == GIF_ERROR && unread_.empty()) fail(gif_->Error);
    if (type == TERMINATE_RECORD_TYPE) throw CorruptDataError("the GIF has no frame");
    if (type == IMAGE_DESC_RECORD_TYPE) check(DGifGetImageHeader(gif_.get()));
    if (type == EXTENSION_RECORD_TYPE) {
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_.get(), &code, &block));
      GraphicsControlBlock control{};
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
        transparent_ = control.TransparentColor;
      }
      while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
    }
    return type == IMAGE_DESC_RECORD_TYPE;
  }

  // Without a map, an index is a level of grey.
  std::vector<Colour> colours_of(const ColorMapObject* map) const {
    std::vector<Colour> colours(256, {0, 0, 0, 255});
    for (int i = 0; i < (map != nullptr ? map->ColorCount : 256); ++i) {
      const auto grey = static_cast<GifByteType>(i);
      const GifColorType colour = map != nullptr ? map->Colors[i] : GifColorType{grey, grey, grey};
      colours[i] = {colour.Red, colour.Green, colour.Blue, 255};
    }
    if (transparent_ != NO_TRANSPARENT_COLOR) colours[transparent_][3] = 0;
    return colours;
  }

  void decode_stored(std::uint8_t* values) override {
    const GifImageDesc& frame = gif_->Image;
    const std::int64_t width = whole().width;
    std::memset(values, std::max(transparent_, 0), whole().height * width);
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_.get(), values + (frame.Top + y) * width + frame.Left, frame.Width));
      }
    };
    if (!frame.Interlace) return read_rows(0, 1);
    read_rows(0, 8);
    for (const int step : {8, 4, 2}) read_rows(step / 2, step);
  }

  std::string_view unread_;
  std::unique_ptr<GifFileType, Close> gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

std::unique_ptr<ImageReader> open_gif(std::string_view file, Strictness /*strictness*/) {
  return std::make_unique<GifReader>(file);
}

}  // namespace einkorn
