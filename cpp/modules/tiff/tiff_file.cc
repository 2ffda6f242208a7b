#include "modules/tiff/tiff_file.h"

#include <array>
#include <cstdio>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

std::string printed(const char* format, va_list values) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, values);
  return text.data();
}

}  // namespace

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), tmsize_t{1} << 30);
  const auto read = [](thandle_t handle, void* out, tmsize_t size) -> tmsize_t {
    TiffFile& self = of(handle);
    if (self.position_ >= self.bytes_.size()) return 0;
    const std::size_t count = self.bytes_.copy(static_cast<char*>(out), size, self.position_);
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int from) -> toff_t {
    TiffFile& self = of(handle);
    const toff_t base = from == SEEK_END   ? self.bytes_.size()
                        : from == SEEK_CUR ? self.position_
                                           : 0;
    return self.position_ = base + offset;
  };
  const auto map = [](thandle_t handle, void** start, toff_t* size) {
    *start = const_cast<char*>(of(handle).bytes_.data());
    *size = of(handle).bytes_.size();
    return 1;
  };
  tiff_.reset(TIFFClientOpenExt(
      "TIFF", "r", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
      [](thandle_t) { return 0; },
      [](thandle_t handle) -> toff_t { return of(handle).bytes_.size(); }, map,
      [](thandle_t, void*, toff_t) {}, options.get()));
  if (!tiff_) fail();
  // Faults in fields that it can do without are no damage to the pixels.
  has_met_damage_ = false;
}

void TiffFile::fail() const {
  throw CorruptDataError("the TIFF is damaged: " + quote(last_error_, 200));
}

int TiffFile::note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                         va_list values) {
  of(self).last_error_ = printed(format, values);
  of(self).has_met_damage_ = true;
  return 1;
}

int TiffFile::note_warning(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                           va_list values) {
  const std::string text = printed(format, values);
  for (const char* sign :
       {"Corrupt JPEG", "Premature", "Line length mismatch", "to avoid buffer"}) {
    if (text.find(sign) == std::string::npos) continue;
    of(self).last_error_ = text;
    of(self).has_met_damage_ = true;
  }
  return 1;
}

}  // namespace einkorn
