#include "einkorn/record/file_stream.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/store/waiting.h"

namespace einkorn {

class FileStream::Decoder {
 public:
  enum class Status : std::uint8_t { goes_on, ends_block, damaged };

  virtual ~Decoder() = default;
  // Takes from the front of `input`, and fills the front of `output`. Both are left as the rest.
  virtual Status decode(std::string_view& input, std::span<std::uint8_t>& output) = 0;
};

namespace {

constexpr std::uint64_t stream_piece_bytes = 256 << 10;

class DeflateDecoder final : public FileStream::Decoder {
 public:
  DeflateDecoder() {
    constexpr int either_header = 32;
    if (inflateInit2(&stream_, MAX_WBITS + either_header) != Z_OK) throw std::bad_alloc();
  }
  DeflateDecoder(const DeflateDecoder&) = delete;
  DeflateDecoder& operator=(const DeflateDecoder&) = delete;
  ~DeflateDecoder() override { inflateEnd(&stream_); }

  Status decode(std::string_view& input, std::span<std::uint8_t>& output) override {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = output.data();
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    output = output.last(stream_.avail_out);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_OK || status == Z_BUF_ERROR) return Status::goes_on;
    if (status != Z_STREAM_END) return Status::damaged;
    inflateReset(&stream_);
    return Status::ends_block;
  }

 private:
  z_stream stream_{};
};

class ZstdDecoder final : public FileStream::Decoder {
 public:
  ZstdDecoder() {
    if (!context_) throw std::bad_alloc();
    // Published corpora are made with `--long=31`.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

  Status decode(std::string_view& input, std::span<std::uint8_t>& output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(result) != 0) return Status::damaged;
    input.remove_prefix(from.pos);
    output = output.subspan(to.pos);
    return result == 0 ? Status::ends_block : Status::goes_on;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

StreamCodec detect_stream_codec(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return StreamCodec::deflate;
  const std::uint32_t magic = start.size() < 4 ? 0 : load_little<std::uint32_t>(start.data());
  const bool is_skippable = (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
  return magic == ZSTD_MAGICNUMBER || is_skippable ? StreamCodec::zstd : StreamCodec::none;
}

StreamCodec codec_of(const Object& file) {
  return detect_stream_codec(file.read(0, std::min<std::uint64_t>(file.size(), 4)).view());
}

void refuse_other_codecs(std::string_view start) {
  if (start.starts_with("BZh") || start.starts_with("\3757zXZ")) {
    throw UnsupportedError("it is compressed with bzip2 or xz; use gzip or zstd");
  }
}

FileStream::FileStream(std::shared_ptr<const PinnedFile> file, StreamCodec codec,
                       std::uint64_t begin, std::uint64_t end)
    : file_(std::move(file)), requested_(begin), end_(end), consumed_(begin) {
  if (codec == StreamCodec::deflate) decoder_ = std::make_unique<DeflateDecoder>();
  if (codec == StreamCodec::zstd) decoder_ = std::make_unique<ZstdDecoder>();
  if (decoder_) output_ = Buffer::allocate(stream_piece_bytes);
}

FileStream::~FileStream() = default;

Buffer FileStream::read_stored() {
  if (!file_->is_remote() && requested_ < end_) {
    const ObjectPtr object = file_->get();
    Buffer piece = Buffer::allocate(std::min(stream_piece_bytes, end_ - requested_));
    const std::size_t count = object->read_some(requested_, {piece.data(), piece.size()});
    file_->check_unchanged(*object);
    if (count < piece.size()) throw CutFileError();
    requested_ += piece.size();
    return piece;
  }
  constexpr std::size_t remote_pieces_ahead = 4;
  while (requested_ < end_ && ahead_.size() <= remote_pieces_ahead) {
    const auto count = std::min<std::uint64_t>(4 << 20, end_ - requested_);
    ahead_.push_back(file_->get()->start_read(requested_, count));
    requested_ += count;
  }
  if (ahead_.empty()) return {};
  Buffer piece = await(ahead_.front());
  ahead_.pop_front();
  return piece;
}

// Into a pipe, BSD's tar fills up its last record of 10 KiB with zeros after it has compressed.
// Any other zeros have taken the place of data.
bool FileStream::is_at_padding() const {
  constexpr std::uint64_t record_bytes = 10240;
  if (input_[0] != '\0' || end_ % record_bytes != 0 || end_ - consumed_ >= record_bytes)
    return false;
  const Buffer rest = file_->get()->read(consumed_, end_ - consumed_);
  return rest.view().find_first_not_of('\0') == std::string_view::npos;
}

std::string_view FileStream::next() {
  unlock_interpreter();
  if (!decoder_) return (stored_ = read_stored()).view();
  std::span<std::uint8_t> room(output_.data(), output_.size());
  while (room.size() == output_.size()) {
    if (is_damaged_) throw CorruptDataError("its compressed stream is damaged");
    if (input_.empty()) input_ = (stored_ = read_stored()).view();
    const std::size_t offered = input_.size();
    if (is_between_blocks_ && (offered == 0 || is_at_padding())) return {};
    const Decoder::Status status = decoder_->decode(input_, room);
    is_between_blocks_ = status == Decoder::Status::ends_block;
    is_damaged_ = status == Decoder::Status::damaged;
    const std::size_t made = output_.size() - room.size();
    if (offered == 0 && made == 0 && status == Decoder::Status::goes_on) throw CutFileError();
    consumed_ += offered - input_.size();
    produced_ += made;
    if (on_progress) on_progress(consumed_, produced_, is_between_blocks_);
  }
  return output_.view().substr(0, output_.size() - room.size());
}

}  // namespace einkorn
