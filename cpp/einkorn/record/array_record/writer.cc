#include "einkorn/record/array_record/writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/parallel_loop.h"
#include "einkorn/base/threads.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/record_group.h"
#include "einkorn/record/array_record/transposed.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

// Whole groups wait until there are this many bytes or records, and are then compressed at once.
constexpr std::size_t writer_batch_records = 16384;
std::size_t writer_batch_bytes() {
  return static_cast<std::size_t>(std::min(core_count(), 32)) << 19;
}

}  // namespace

// Records that the compute pool turns into chunks. It may outlive its writer.
class ArrayRecordWriter::Batch {
 public:
  struct Encoded {
    std::uint64_t records = 0;
    std::uint64_t decoded_size = 0;
    std::string serialized;
  };

  explicit Batch(ArrayRecordWriter& writer)
      : options_(writer.options_),
        packer_(writer.packer_),
        joined_(std::exchange(writer.pending_, {})),
        chunks_((writer.pending_sizes_.size() + group_size_ - 1) / group_size_) {
    ByteReader joined(joined_);
    for (const std::size_t size : std::exchange(writer.pending_sizes_, {}))
      records_.push_back(joined.take(size));
  }

  // One core is left to the caller.
  static void start(const std::shared_ptr<Batch>& batch) {
    const auto helpers = std::min(batch->tasks_, static_cast<std::size_t>(core_count() - 1));
    for (std::size_t i = 0; i < helpers; ++i)
      try_post(Pool::compute, [batch] { batch->loop_.work(); });
  }

  // This thread helps with what is left.
  const std::vector<Encoded>& finish() {
    loop_.work();
    loop_.wait();
    return chunks_;
  }

 private:
  void encode_share(std::size_t task) {
    const std::size_t end = chunks_.size() * (task + 1) / tasks_;
    for (std::size_t i = chunks_.size() * task / tasks_; i < end; ++i) {
      const std::span group(records_.data() + i * group_size_,
                            std::min(group_size_, records_.size() - i * group_size_));
      const std::string data =
          options_.transpose
              ? riegeli::encode_transposed(group, packer_, options_.transpose_bucket_size)
              : riegeli::encode_simple(group, packer_);
      const riegeli::Chunk chunk{
          .type = options_.transpose ? riegeli::ChunkType::transposed : riegeli::ChunkType::simple,
          .records = group.size(),
          .decoded_size = static_cast<std::uint64_t>(group.back().end() - group.front().begin()),
          .data = data};
      chunks_[i] = {chunk.records, chunk.decoded_size, riegeli::serialize_chunk(chunk)};
    }
  }

  ArrayRecordOptions options_;
  riegeli::Packer packer_;
  std::size_t group_size_ = static_cast<std::size_t>(options_.group_size);
  std::string joined_;
  std::vector<std::string_view> records_;
  std::vector<Encoded> chunks_;
  std::size_t tasks_ = std::min<std::size_t>(
      chunks_.size(), options_.max_parallelism > 0 ? options_.max_parallelism : 8 * core_count());
  std::function<void(std::size_t)> body_ = [this](std::size_t task) { encode_share(task); };
  ParallelLoop loop_{tasks_, body_};
};

ArrayRecordWriter::ArrayRecordWriter(std::string_view url, std::string_view options)
    : UnfinishedFile(resolve_url(url)),
      options_(ArrayRecordOptions::parse(options)),
      packer_(options_.compression, options_.level, options_.window_log) {
  upload_ = location_.store->begin_upload(location_.key);
}

void ArrayRecordWriter::write(std::string_view record) {
  require_usable("ArrayRecordWriter");
  if (record.size() > riegeli::max_chunk_bytes - group_bytes_) {
    throw LimitExceededError(
        fmt::format("ArrayRecordWriter: a record of {} bytes takes its group in {} past the limit "
                    "of {} bytes",
                    record.size(), location_.describe(), riegeli::max_chunk_bytes));
  }
  pending_ += record;
  pending_sizes_.push_back(record.size());
  group_bytes_ += record.size();
  if (pending_sizes_.size() % static_cast<std::size_t>(options_.group_size) != 0) return;
  group_bytes_ = 0;
  if (pending_.size() < writer_batch_bytes() && pending_sizes_.size() < writer_batch_records)
    return;
  unlock_interpreter();
  try {
    // Two batches at once would pass a stated parallelism, and double the memory of huge records.
    write_pending(options_.max_parallelism > 0 || pending_.size() > 16 * writer_batch_bytes());
    pending_.reserve(writer_batch_bytes() / 4 * 5);
  } catch (...) {
    discard();
    throw;
  }
}

void ArrayRecordWriter::close() {
  if (closed_) return;
  require_usable("ArrayRecordWriter");
  unlock_interpreter();
  try {
    write_pending(true);
    footer_.finish(framer_, packer_, options_.text());
    flush();
    upload_->commit();
  } catch (...) {
    discard();
    throw;
  }
  closed_ = true;
  discard();
  std::string().swap(framer_.output());
}

void ArrayRecordWriter::flush() {
  upload_->append(framer_.output());
  framer_.output().clear();
}

void ArrayRecordWriter::write_pending(bool waits) {
  const auto earlier = std::exchange(compressing_, std::make_shared<Batch>(*this));
  Batch::start(compressing_);
  if (earlier) write_out(*earlier);
  if (waits) write_out(*std::exchange(compressing_, nullptr));
}

void ArrayRecordWriter::write_out(Batch& batch) {
  for (const Batch::Encoded& chunk : batch.finish()) {
    footer_.add_chunk(framer_.position(), chunk.decoded_size, chunk.records);
    framer_.add(chunk.serialized);
    if (options_.pad_to_block_boundary) framer_.pad_to_block();
    if (framer_.output().size() >= writer_batch_bytes()) flush();
  }
  flush();
}

}  // namespace einkorn
