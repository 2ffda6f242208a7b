// A job's right to change a directory of steps. A killed job can release nothing, so the newest job
// takes the right from whoever has it. The directory's manager.json holds:
//
//   token      That of the newest job.
//   abandoned  Data folders, by their paths from the directory. A checkpoint whose data folder is
//              among them does not count, even if its manifest lands later.
//
// Each change is a conditional write, which so proves the token. Calls block, and any thread may
// make them.
#pragma once

#include <atomic>
#include <set>

#include "einkorn/checkpoint/manifest.h"

namespace einkorn::checkpoint {

inline constexpr const char* claim_key = "manager.json";

class Claim {
 public:
  explicit Claim(KvStore directory) : directory_(std::move(directory)) {}

  const KvStore& directory() const { return directory_; }
  // Empty until the directory has been taken, or the token learned.
  std::string token() const;

  // For host 0. It takes the directory at its first call, and afterwards only checks. Returns
  // whether the directory may have changed since the last call.
  bool take();
  // For the other hosts, which hear the token from host 0.
  void learn(const std::string& token);
  // Throws a ConflictError if another job has taken the directory since.
  void check() const;
  // Call this before removing those folders. It throws as check() does.
  void abandon(const std::vector<std::string>& data_folders) const;

  // Whether every host of the job has learned the token.
  std::atomic<bool> is_common_knowledge{false};

 private:
  void check(const Json& contents) const;

  KvStore directory_;
  std::atomic<std::uint64_t> token_{0};
};

std::set<std::string> read_abandoned(const KvStore& directory);

}  // namespace einkorn::checkpoint
