// Hosts that go through the steps of a save together, and share only a folder that is theirs alone.
// Each but host 0 reports there when it has done a step, and host 0 says when all may go on.
#pragma once

#include "einkorn/checkpoint/manifest.h"

namespace einkorn::checkpoint::safetensors {

// For one thread. Calls block.
class Meeting {
 public:
  Meeting(KvStore folder, int host, int hosts, double timeout_seconds)
      : folder_(std::move(folder)), host_(host), hosts_(hosts), timeout_seconds_(timeout_seconds) {}

  // Every host calls `each`, and once all have, host 0 calls `then`. If any throws, all do.
  void step(const std::function<void()>& each, const std::function<void()>& then);
  // Call this after the last step, also if that failed. True on host 0, if every host has heard how
  // it ended, so that the folder may go.
  bool leave() const;

 private:
  std::string report_key(int host) const;
  std::string verdict_key() const;
  void gather_reports();
  void await_verdict();

  KvStore folder_;
  int host_;
  int hosts_;
  double timeout_seconds_;
  int step_ = 0;
  // Whether host 0 has had every report of this step, or another host the verdict.
  bool has_heard_ = false;
};

}  // namespace einkorn::checkpoint::safetensors
