#include "einkorn/checkpoint/joining.h"

#include <fmt/core.h>

#include "einkorn/base/entropy.h"
#include "einkorn/checkpoint/poll_deadline.h"

namespace einkorn::checkpoint {
namespace {

// A key ends with the job's token, or with this if the host knows none.
constexpr std::string_view unknown_job = "new";

std::string post_question(const KvStore& folder, int host, const Claim* claim) {
  const std::string token = claim != nullptr ? claim->token() : "";
  std::string key = fmt::format("{}{}-{}-{}", joining_folder, host, random_name(),
                                token.empty() ? unknown_job : token);
  try {
    folder.write_value(key, seal(Json::object()), Generation());
  } catch (const UnknownOutcomeError&) {
    // The reply was lost, and host 0 has answered since.
    throw_if_cancelled();
  }
  return key;
}

bool is_of_job(std::string_view key, const Claim* claim) {
  const std::string_view job = key.substr(key.rfind('-') + 1);
  if (claim == nullptr) return job == unknown_job;
  return job == unknown_job ? !claim->is_common_knowledge : job == claim->token();
}

}  // namespace

Json ask_host_0(const KvStore& folder, int host, const Claim* claim, double seconds) {
  std::string key;
  for (const PollDeadline deadline(folder, seconds);;) {
    if (claim != nullptr) claim->check();
    if (key.empty()) key = post_question(folder, host, claim);
    if (!deadline.pause()) return nullptr;
    Json answer = read_sealed(folder, key);
    if (!answer.empty()) return answer;
    // Another job has cleared the question away with its own.
    if (answer.is_null()) key.clear();
  }
}

void Reception::answer_new_questions() {
  std::vector<std::string> keys = folder_.list_prefix(joining_folder, Listing::deep);
  std::erase_if(keys, [&](const std::string& key) {
    return !is_of_job(key, claim_) || !keys_.insert(key).second;
  });
  awaiting_for(keys.size(), folder_.store->write_concurrency(),
               [&](std::size_t i) { folder_.write_value(keys[i], answer_, std::nullopt); });
  for (const std::string& key : keys) {
    hosts_.insert(key.substr(0, key.find('-', std::string_view(joining_folder).size())));
  }
}

}  // namespace einkorn::checkpoint
