#include "einkorn/record/tfrecord/writer.h"

#include <fmt/core.h>
#include <zlib.h>

#include <new>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {

class TFRecordWriter::Deflater {
 public:
  explicit Deflater(bool gzip) {
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + (gzip ? 16 : 0), 8,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream_); }

  void append(std::string_view plain, bool is_last, Upload& upload) {
    do {
      const std::string_view part = plain.substr(0, std::size_t{1} << 30);
      plain.remove_prefix(part.size());
      stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(part.data()));
      stream_.avail_in = static_cast<uInt>(part.size());
      do {
        stream_.next_out = output_.data();
        stream_.avail_out = static_cast<uInt>(output_.size());
        deflate(&stream_, is_last && plain.empty() ? Z_FINISH : Z_NO_FLUSH);
        upload.append(output_.view().substr(0, output_.size() - stream_.avail_out));
      } while (stream_.avail_out == 0);
    } while (!plain.empty());
  }

 private:
  z_stream stream_{};
  Buffer output_ = Buffer::allocate(1 << 20);
};

TFRecordWriter::TFRecordWriter(std::string_view url, std::string_view compression)
    : UnfinishedFile(resolve_url(url)) {
  if (compression == "gzip" || compression == "zlib") {
    deflater_ = std::make_unique<Deflater>(compression == "gzip");
  } else if (!compression.empty()) {
    throw InvalidArgumentError(
        fmt::format("TFRecordWriter: the compression must be \"gzip\" or \"zlib\", not {}",
                    quote(compression)));
  }
  upload_ = location_.store->begin_upload(location_.key);
}

TFRecordWriter::~TFRecordWriter() = default;

void TFRecordWriter::write(std::string_view record) {
  require_usable("TFRecordWriter");
  if (record.size() > tfrecord::max_record_bytes) {
    throw LimitExceededError(
        fmt::format("TFRecordWriter: a record of {} bytes for {} is past the limit of {}",
                    record.size(), location_.describe(), tfrecord::max_record_bytes));
  }
  tfrecord::append_record(pending_, record);
  if (pending_.size() >= 1 << 20) flush(false);
}

void TFRecordWriter::close() {
  if (closed_) return;
  require_usable("TFRecordWriter");
  flush(true);
  closed_ = true;
  discard();
}

void TFRecordWriter::flush(bool is_last) {
  unlock_interpreter();
  try {
    deflater_ ? deflater_->append(pending_, is_last, *upload_) : upload_->append(pending_);
    if (is_last) upload_->commit();
  } catch (...) {
    discard();
    throw;
  }
  pending_.clear();
}

}  // namespace einkorn
