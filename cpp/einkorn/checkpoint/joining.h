// How the hosts of a save find each other. Each but host 0 asks under a key of its own, which no
// earlier attempt can have left, and host 0 replaces the question with its answer.
#pragma once

#include <set>

#include "einkorn/checkpoint/claim.h"

namespace einkorn::checkpoint {

// Blocks until the answer has come. Null if that takes longer than `seconds`. `claim` may be null.
Json ask_host_0(const KvStore& folder, int host, const Claim* claim, double seconds);

// Host 0's side, for one thread. It leaves the questions of another job's hosts alone, as far as
// `claim`, which may be null, tells them apart.
class Reception {
 public:
  Reception(KvStore folder, const Claim* claim, const Json& answer)
      : folder_(std::move(folder)), claim_(claim), answer_(seal(answer)) {}

  void answer_new_questions();
  std::size_t hosts_answered() const { return hosts_.size(); }

 private:
  KvStore folder_;
  const Claim* claim_;
  Buffer answer_;
  std::set<std::string> keys_;
  std::set<std::string> hosts_;
};

}  // namespace einkorn::checkpoint
