// A TIFF file in memory, open in libtiff at its first image. One thread at a time may use it.
#pragma once

#include <tiffio.h>

#include <memory>
#include <string>
#include <string_view>

namespace einkorn {

class TiffFile {
 public:
  // `bytes` must outlive it.
  explicit TiffFile(std::string_view bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  template <typename T>
  T field(std::uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  // Throws a CorruptDataError with what libtiff said last.
  [[noreturn]] void fail() const;
  // Whether a codec has said that it made up pixels, which for libtiff is no failure.
  bool has_met_damage() const { return has_met_damage_; }

 private:
  static TiffFile& of(thandle_t handle) { return *static_cast<TiffFile*>(handle); }
  static int note_error(TIFF*, void* self, const char*, const char* format, va_list values);
  static int note_warning(TIFF*, void* self, const char*, const char* format, va_list values);

  std::string_view bytes_;
  std::uint64_t position_ = 0;
  std::string last_error_;
  bool has_met_damage_ = false;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace einkorn
