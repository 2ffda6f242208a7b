#include "einkorn/record/array_record/writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/record_group.h"
#include "einkorn/record/array_record/transposed.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

// Whole groups wait until there are this many bytes or records, and are then compressed at once.
constexpr std::size_t writer_batch_bytes = std::size_t{4} << 20;
constexpr std::size_t writer_batch_records = 16384;

}  // namespace

ArrayRecordWriter::ArrayRecordWriter(std::string_view url, std::string_view options)
    : location_(resolve_url(url)),
      options_(ArrayRecordOptions::parse(options)),
      packer_(options_.compression, options_.level, options_.window_log),
      upload_(location_.store->begin_upload(location_.key)) {}

void ArrayRecordWriter::require_open() const {
  const char* why = nullptr;
  if (!upload_) why = closed_ ? "is closed" : "was discarded";
  if (process_ != fork_generation()) why = "belongs to the process that this one was forked from";
  if (why != nullptr) {
    throw InvalidArgumentError(
        fmt::format("ArrayRecordWriter: the writer of {} {}", location_.describe(), why));
  }
}

void ArrayRecordWriter::write(std::string_view record) {
  require_open();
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
  if (pending_.size() < writer_batch_bytes && pending_sizes_.size() < writer_batch_records) return;
  unlock_interpreter();
  try {
    write_pending();
  } catch (...) {
    discard();
    throw;
  }
}

void ArrayRecordWriter::close() {
  if (closed_) return;
  require_open();
  unlock_interpreter();
  try {
    write_pending();
    footer_.finish(framer_, packer_, options_.text());
    flush();
    upload_->commit();
  } catch (...) {
    discard();
    throw;
  }
  closed_ = true;
  discard();
}

void ArrayRecordWriter::discard() {
  upload_.reset();
  std::string().swap(pending_);
  std::string().swap(framer_.output());
}

void ArrayRecordWriter::flush() {
  upload_->append(framer_.output());
  framer_.output().clear();
}

void ArrayRecordWriter::write_pending() {
  std::vector<std::string_view> records;
  ByteReader joined(pending_);
  for (const std::size_t size : pending_sizes_) records.push_back(joined.take(size));

  struct Encoded {
    std::uint64_t records = 0;
    std::uint64_t decoded_size = 0;
    std::string serialized;
  };
  const auto group_size = static_cast<std::size_t>(options_.group_size);
  std::vector<Encoded> chunks((records.size() + group_size - 1) / group_size);
  const std::size_t tasks = std::min<std::size_t>(
      chunks.size(), options_.max_parallelism > 0 ? options_.max_parallelism : 8 * core_count());
  parallel_for(tasks, [&](std::size_t task) {
    const std::size_t end = chunks.size() * (task + 1) / tasks;
    for (std::size_t i = chunks.size() * task / tasks; i < end; ++i) {
      const std::span group(records.data() + i * group_size,
                            std::min(group_size, records.size() - i * group_size));
      const std::string data =
          options_.transpose
              ? riegeli::encode_transposed(group, packer_, options_.transpose_bucket_size)
              : riegeli::encode_simple(group, packer_);
      const riegeli::Chunk chunk{
          .type = options_.transpose ? riegeli::ChunkType::transposed : riegeli::ChunkType::simple,
          .records = group.size(),
          .decoded_size = static_cast<std::uint64_t>(group.back().end() - group.front().begin()),
          .data = data};
      chunks[i] = {chunk.records, chunk.decoded_size, riegeli::serialize_chunk(chunk)};
    }
  });

  for (const Encoded& chunk : chunks) {
    footer_.add_chunk(framer_.position(), chunk.decoded_size, chunk.records);
    framer_.add(chunk.serialized);
    if (options_.pad_to_block_boundary) framer_.pad_to_block();
    if (framer_.output().size() >= writer_batch_bytes) flush();
  }
  flush();
  pending_.clear();
  pending_sizes_.clear();
}

}  // namespace einkorn
