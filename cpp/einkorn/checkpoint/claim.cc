#include "einkorn/checkpoint/claim.h"

#include <fmt/core.h>

#include <charconv>

#include "einkorn/base/entropy.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

constexpr std::size_t most_abandoned = 1000;
constexpr int most_claim_attempts = 100;

std::vector<std::string> abandoned_in(const Json& contents) {
  std::vector<std::string> names;
  for (const Json& name : member(contents, "abandoned")) {
    names.push_back(as_string(name, "abandoned"));
  }
  return names;
}

// `change` gets the contents, or null. It is called again if they change meanwhile.
void change_claim(const KvStore& directory, const std::function<void(Json&)>& change) {
  for (int attempt = 0; attempt < most_claim_attempts; back_off(++attempt)) {
    throw_if_cancelled();
    Sealed found = read_sealed_version(directory, claim_key);
    change(found.contents);
    try {
      if (directory.write_value(claim_key, seal(found.contents), found.generation)) return;
    } catch (const UnknownOutcomeError&) {
      continue;
    }
  }
  throw ConflictError(
      fmt::format("{} keeps changing: other jobs are saving there", directory.describe(claim_key)));
}

}  // namespace

std::string Claim::token() const {
  const std::uint64_t number = token_;
  return number == 0 ? "" : fmt::format("{:016x}", number);
}

void Claim::learn(const std::string& token) {
  std::uint64_t number = 0;
  std::from_chars(token.data(), token.data() + token.size(), number, 16);
  token_ = number;
}

bool Claim::take() {
  const bool is_new = token_ == 0;
  if (!is_new) {
    const Json contents = read_sealed(directory_, claim_key);
    check(contents);
    // Otherwise someone has emptied the directory.
    if (!contents.is_null()) return false;
  }
  const std::string own = is_new ? random_name() : token();
  change_claim(directory_, [&](Json& contents) {
    check(contents);
    contents["token"] = own;
  });
  learn(own);
  return true;
}

void Claim::check() const {
  if (token_ != 0) check(read_sealed(directory_, claim_key));
}

void Claim::check(const Json& contents) const {
  if (token_ == 0 || contents.is_null() || member(contents, "token") == token()) return;
  throw ConflictError(fmt::format(
      "a newer job or Manager has begun to save to {}, so this one may not; give each job a "
      "directory of its own",
      directory_.describe("")));
}

void Claim::abandon(const std::vector<std::string>& data_folders) const {
  if (data_folders.empty()) return;
  const std::set<std::string> added(data_folders.begin(), data_folders.end());
  change_claim(directory_, [&](Json& contents) {
    check(contents);
    std::vector<std::string> names = abandoned_in(contents);
    std::erase_if(names, [&](const std::string& name) { return added.contains(name); });
    const std::size_t room = most_abandoned - std::min(added.size(), most_abandoned);
    if (names.size() > room) names.erase(names.begin(), names.begin() + (names.size() - room));
    names.insert(names.end(), added.begin(), added.end());
    contents = {{"token", token()}, {"abandoned", std::move(names)}};
  });
}

std::set<std::string> read_abandoned(const KvStore& directory) {
  const std::vector<std::string> names = abandoned_in(read_sealed(directory, claim_key));
  return {names.begin(), names.end()};
}

}  // namespace einkorn::checkpoint
