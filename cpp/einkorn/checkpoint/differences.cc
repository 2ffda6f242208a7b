#include "einkorn/checkpoint/differences.h"

#include <fmt/core.h>

#include "einkorn/codec/digest.h"

namespace einkorn::checkpoint {
namespace {

void check_same_leaves(const Snapshot& snapshot, const Json& own, const Json& theirs) {
  const auto refuse = [&](const std::string& leaf, int holder) {
    throw InvalidArgumentError(
        fmt::format("hosts 0 and {} have trees that differ: only host {} has a value at {}",
                    snapshot.host(), holder, leaf));
  };
  for (const auto& entry : own.items()) {
    if (!theirs.contains(entry.first)) refuse(entry.first, snapshot.host());
  }
  // To the others, a JAX array on host 0's devices is one that spans hosts.
  std::set<std::string> arrays;
  for (const ArrayEntry& entry : snapshot.arrays()) arrays.insert(entry.leaf);
  for (const auto& entry : theirs.items()) {
    if (!own.contains(entry.first) && !arrays.contains(entry.first)) refuse(entry.first, 0);
  }
}

}  // namespace

Json digest_copies(const Snapshot& snapshot, const Json& values) {
  Json digests = Json::object();
  for (const auto& [array, digest] : snapshot.digest_copies()) {
    digests[snapshot.arrays()[array].leaf] = digest;
  }
  for (const auto& entry : values.items()) {
    digests[entry.first] = content_digest(dump_json(entry.second));
  }
  return digests;
}

Json keep_differences(Snapshot& snapshot, const Json& values, const Json& host_0_digests) {
  const Json digests = digest_copies(snapshot, values);
  check_same_leaves(snapshot, digests, host_0_digests);
  const auto differs = [&](const std::string& leaf) {
    return digests[leaf] != host_0_digests[leaf];
  };
  Json own = {{"values", Json::object()}, {"arrays", Json::array()}};
  for (const auto& entry : values.items()) {
    if (differs(entry.first)) own["values"][entry.first] = entry.second;
  }
  for (const std::size_t array : snapshot.keep_copies(differs)) {
    own["arrays"].push_back(snapshot.arrays()[array].to_json());
  }
  return own;
}

std::vector<std::string> leaves_in(const Json& own) {
  std::vector<std::string> leaves;
  for (const auto& entry : member(own, "values").items()) leaves.push_back(entry.first);
  for (const Json& entry : member(own, "arrays")) {
    leaves.push_back(string_member(entry, "leaf", ""));
  }
  return leaves;
}

Json apply_differences(const Json& own, int host, Manifest& manifest) {
  std::map<std::string, ArrayEntry> by_leaf;
  for (const Json& json : member(own, "arrays")) {
    ArrayEntry entry = ArrayEntry::from_json(json);
    entry.owner = host;
    by_leaf[entry.leaf] = entry;
  }
  for (ArrayEntry& entry : manifest.arrays) {
    if (const auto found = by_leaf.find(entry.leaf); found != by_leaf.end()) entry = found->second;
  }
  const Json& values = member(own, "values");
  return values.is_object() ? values : Json::object();
}

void Agreement::add(int host, const Json& digests) {
  for (const auto& entry : digests.items()) {
    const auto& [other, digest] = first_.try_emplace(entry.first, host, entry.second).first->second;
    if (digest == entry.second) continue;
    throw InvalidArgumentError(fmt::format(
        "hosts {} and {} have other values in {}, which lies on a slice of their mesh, and only "
        "one slice is stored; put it on the whole mesh, or save its to_local()",
        other, host, entry.first));
  }
}

}  // namespace einkorn::checkpoint
