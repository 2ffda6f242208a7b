// A file that a source has not read, since the op that comes next may need only parts of it. It
// exists only between those two, and only stages that choose among elements lie between them.
#pragma once

#include "einkorn/codec/media/media_file.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {

class LentFile final : public Opaque {
 public:
  explicit LentFile(std::function<MediaFile()> open_file) : open_file_(std::move(open_file)) {}

  MediaFile open_file() const { return open_file_(); }

  bool open(Element& /*native*/) const override { return false; }
  bool coerce(Element& /*native*/) const override { return false; }
  std::size_t bytes() const override { return 0; }
  std::string type_name() const override { return "file"; }

 private:
  std::function<MediaFile()> open_file_;
};

// A source whose records are the bytes of files.
class LendsFiles {
 public:
  virtual ~LendsFiles() = default;
  // As Source::read, but each value is a LentFile.
  virtual void lend(std::span<RecordRead> reads) const = 0;
};

}  // namespace einkorn
