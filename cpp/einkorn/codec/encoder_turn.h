// Lets only one thread a core compress at a time. Many more threads write, to keep a disk or a
// network busy, and a strong codec's working memory for each would far outweigh the data.
#pragma once

#include <memory>

namespace einkorn {

class EncoderTurn {
 public:
  // Waits for a turn, unless this thread has one, which it then shares. Its holder must not wait
  // for another thread.
  EncoderTurn();
  EncoderTurn(const EncoderTurn&) = delete;
  EncoderTurn& operator=(const EncoderTurn&) = delete;
  ~EncoderTurn();

  // Null at first, and then as an earlier holder left it.
  std::shared_ptr<void>& zstd_context() { return holder_->zstd_context_; }

 private:
  EncoderTurn* holder_;  // The outermost on its thread.
  std::shared_ptr<void> zstd_context_;
};

}  // namespace einkorn
