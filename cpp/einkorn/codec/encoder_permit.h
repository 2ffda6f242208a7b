// Lets only one thread a core compress at a time. Many more threads write, to keep a disk or a
// network busy, and a strong codec's working memory for each would far outweigh the data.
#pragma once

#include <memory>

namespace einkorn {

class EncoderPermit {
 public:
  // Waits for a permit, unless this thread has one, which it then shares. Its holder must not wait
  // for another thread.
  EncoderPermit();
  EncoderPermit(const EncoderPermit&) = delete;
  EncoderPermit& operator=(const EncoderPermit&) = delete;
  ~EncoderPermit();

  // Null at first, and then as an earlier holder left it.
  std::shared_ptr<void>& zstd_context() { return holder_->zstd_context_; }

 private:
  EncoderPermit* holder_;  // The outermost on its thread.
  std::shared_ptr<void> zstd_context_;
};

}  // namespace einkorn
