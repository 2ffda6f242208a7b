#include "einkorn/record/tokens/token_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/integers.h"
#include "einkorn/record/tokens/megatron.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

constexpr std::size_t pending_token_bytes = 1 << 20;

}  // namespace

TokenFileWriter::TokenFileWriter(std::string_view url, std::string_view dtype)
    : UnfinishedFile(resolve_url(url)) {
  dtype_ = find_dtype(dtype).value_or(DType::boolean);
  if (!is_integer(dtype_) || std::ranges::count(tokens::megatron_dtypes, dtype_) == 0) {
    throw InvalidArgumentError(fmt::format(
        "TokenFileWriter: the dtype must be uint8, int8, uint16, int16, int32 or int64, not {}",
        quote(dtype)));
  }
  const std::string stem = tokens::megatron_stem(location_.key);
  location_.key = stem + ".bin";
  index_key_ = stem + ".idx";
  upload_ = location_.store->begin_upload(location_.key);
}

void TokenFileWriter::write(const Tensor& ids) {
  require_usable("TokenFileWriter");
  const std::int64_t count = ids.shape.count();
  if (ids.shape.rank() != 1 || (count > 0 && !is_integer(ids.dtype))) {
    throw WrongTypeError(
        fmt::format("TokenFileWriter: the ids must be one axis of integers, not {} of shape {}",
                    dtype_name(ids.dtype), ids.shape.text()));
  }
  if (!std::in_range<std::int32_t>(count)) {
    throw LimitExceededError("TokenFileWriter: a document must have under 2^31 tokens");
  }
  const Tensor stored = Tensor::allocate(dtype_, ids.shape);
  try {
    if (count > 0)
      convert_integers(ids.dtype, ids.buffer.data(), dtype_, stored.buffer.data(), count);
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("TokenFileWriter: document {} of {}: {}", lengths_.size(),
                                          location_.describe(), error.what()));
  }
  try {
    lengths_.push_back(static_cast<std::int32_t>(count));
    pending_ += stored.buffer.view();
    if (pending_.size() < pending_token_bytes) return;
    unlock_interpreter();
    upload_->append(pending_);
    pending_.clear();
  } catch (...) {
    discard();
    throw;
  }
}

void TokenFileWriter::write_index(Upload& index) const {
  std::string out(tokens::megatron_magic);
  const auto append = [&](auto value) {
    append_little(out, value);
    if (out.size() >= pending_token_bytes) index.append(std::exchange(out, {}));
  };
  append(std::uint64_t{1});
  append(static_cast<std::uint8_t>(std::ranges::find(tokens::megatron_dtypes, dtype_) -
                                   tokens::megatron_dtypes.begin() + 1));
  const std::uint64_t count = lengths_.size();
  append(count);
  append(count + 1);
  for (const std::int32_t length : lengths_) append(length);
  std::uint64_t offset = 0;
  for (const std::int32_t length : lengths_) {
    append(offset);
    offset += static_cast<std::uint64_t>(length) * dtype_size(dtype_);
  }
  for (std::uint64_t bound = 0; bound <= count; ++bound) append(bound);
  index.append(out);
}

void TokenFileWriter::close() {
  if (closed_) return;
  require_usable("TokenFileWriter");
  unlock_interpreter();
  const std::unique_ptr<Upload> data = std::move(upload_);
  data->append(pending_);
  const std::unique_ptr<Upload> index = location_.store->begin_upload(index_key_);
  write_index(*index);
  // An earlier .idx beside the new .bin would give wrong tokens.
  if (location_.store->open(index_key_)) location_.store->remove(index_key_, {});
  data->commit();
  index->commit();
  closed_ = true;
}

}  // namespace einkorn
