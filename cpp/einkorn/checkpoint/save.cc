#include "einkorn/checkpoint/save.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/base/tracked_writes.h"
#include "einkorn/checkpoint/differences.h"
#include "einkorn/checkpoint/failure.h"
#include "einkorn/checkpoint/joining.h"
#include "einkorn/checkpoint/orbax/marks.h"
#include "einkorn/checkpoint/poll_deadline.h"
#include "einkorn/checkpoint/safetensors/folder.h"
#include "einkorn/codec/digest.h"

namespace einkorn::checkpoint {
namespace {

constexpr const char* failure_key = "failed.json";
constexpr const char* digests_key = "digests.json";
constexpr int most_commit_attempts = 32;

// The generation of the manifest that is to be replaced.
Generation check_free(const KvStore& folder, bool overwrite) {
  const ObjectPtr manifest = folder.open_value(manifest_key);
  // The new checkpoint would hide one of another format from restore, and from no other reader.
  if (!overwrite &&
      (manifest || folder.find_first({safetensors::index_name, safetensors::lone_name}) ||
       orbax::find_state(folder) == orbax::State::finished)) {
    refuse_existing(folder);
  }
  return generation_of(manifest.get());
}

// It may wait long for other hosts, so it takes no place in the queue of futures.
Future<Done> start_on_own_thread(std::function<void(const FutureState&)> work) {
  const Future<Done> result;
  post_elastic([work = std::move(work), state = result.state()]() mutable {
    std::exception_ptr error;
    try {
      work(*state);
    } catch (...) {
      error = capture_error();
    }
    work = nullptr;
    error ? state->set_error(error) : state->set_value(Done());
  });
  return result;
}

// One host's part in one attempt.
class Attempt {
 public:
  Attempt(KvStore folder, std::shared_ptr<Snapshot> snapshot, Description description,
          SaveOptions options)
      : folder_(std::move(folder)),
        snapshot_(std::move(snapshot)),
        options_(std::move(options)),
        claim_(options_.claim.get()),
        description_(std::move(description)),
        manifest_{"",
                  snapshot_->hosts(),
                  snapshot_->arrays(),
                  std::move(description_.tree),
                  {},
                  std::move(description_.metadata)} {}

  const std::string& data_folder() const { return manifest_.data_folder; }

  void run() {
    try {
      take_part();
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot save the checkpoint {}: {}",
                                            folder_.describe(""), error.what()));
    }
    try {
      if (snapshot_->host() == 0) remove_older_data();
    } catch (const Error& error) {
      throw_error(error.kind(),
                  fmt::format("the checkpoint {} is saved, but older data could not be removed: {}",
                              folder_.describe(""), error.what()));
    }
  }

 private:
  KvStore data() const { return folder_.subfolder(manifest_.data_folder); }

  std::string plan() const {
    return content_digest(dump_json({snapshot_->fingerprint(), description_.outline}));
  }

  void check_claim() const {
    if (claim_ != nullptr) claim_->check();
  }

  void take_part() {
    try {
      if (claim_ == nullptr) replaced_ = check_free(folder_, options_.overwrite);
      snapshot_->host() == 0 ? lead() : follow();
    } catch (const Error& error) {
      // A successor removes this job's files under it, which fails in many ways.
      try {
        if (error.kind() != ErrorKind::cancelled && !is_outage(error)) check_claim();
      } catch (const Error& other) {
        if (other.kind() == ErrorKind::conflict) throw;
      }
      throw;
    }
    check_claim();
  }

  // Asking such a server again would only take as long again.
  bool is_outage(const Error& error) const {
    return folder_.store->is_remote() && error.kind() == ErrorKind::timeout;
  }

  void write_share(Json own = nullptr) {
    snapshot_->write(data());
    const Json receipt = {{"plan", plan()},
                          {"states", description_.states},
                          {"agreed", description_.agreed},
                          {"own", std::move(own)}};
    data().write_value(receipt_key(snapshot_->host()), seal(receipt), std::nullopt);
  }

  bool is_committed() const {
    try {
      return member(read_sealed(folder_, manifest_key), "data") == data_name();
    } catch (const Error& error) {
      // The manifest that is being replaced may be anything.
      if (error.kind() == ErrorKind::corrupt_data || error.kind() == ErrorKind::unsupported ||
          error.kind() == ErrorKind::conflict) {
        return false;
      }
      throw;
    }
  }

  std::string data_name() const {
    return manifest_.data_folder.substr(0, manifest_.data_folder.size() - 1);
  }

  void lead() {
    manifest_.data_folder = new_data_folder();
    // Whoever else is writing these began before the commit below, and so can never commit.
    std::vector<std::string> earlier;
    try {
      if (options_.before) options_.before();
      earlier = list_data_folders(folder_);
      if (manifest_.hosts > 1) {
        data().write_value(digests_key, seal(digest_copies(*snapshot_, description_.values)),
                           std::nullopt);
      }
    } catch (const Error& error) {
      // Hosts that know the token see for themselves that it has changed.
      const bool is_evident =
          error.kind() == ErrorKind::conflict && claim_ != nullptr && claim_->is_common_knowledge;
      if (!is_evident) try_to([this, report = describe_failure(0)] { turn_others_away(report); });
      throw;
    }
    try {
      manifest_.hosts == 1 ? write_share() : write_with_others();
      throw_if_cancelled();
      if (claim_ != nullptr) renew_condition();
    } catch (...) {
      abandon();
      throw;
    }
    commit();
    superseded_ = std::move(earlier);
  }

  // While the claim holds, a manifest that has landed meanwhile is a replaced job's.
  void renew_condition() {
    replaced_ = generation_of(folder_.open_value(manifest_key).get());
    claim_->check();
  }

  void commit() {
    const Buffer manifest = seal(manifest_.to_json());
    // If the write throws, it may yet land, so the data has to stay.
    for (int attempt = 1; !folder_.write_value(manifest_key, manifest, replaced_); ++attempt) {
      if (is_committed()) return;
      try {
        if (claim_ == nullptr || attempt == most_commit_attempts) {
          throw ConflictError("another job has saved a checkpoint there meanwhile");
        }
        renew_condition();
      } catch (...) {
        abandon();
        throw;
      }
    }
  }

  void remove_older_data() const {
    if (claim_ != nullptr) {
      const std::string step = folder_.path.substr(claim_->directory().path.size());
      std::vector<std::string> names;
      for (const std::string& old : superseded_) names.push_back(step + old);
      claim_->abandon(names);
    }
    for (const std::string& old : superseded_) remove_subfolder(folder_, old);
    if (options_.after) options_.after();
  }

  // Call this in a handler.
  void abandon() const {
    const bool is_alone = manifest_.hosts == 1;
    const Buffer report = seal(describe_failure(0));
    // On a full disk, this makes room for the report.
    try_to([&] { remove_subfolder(folder_, manifest_.data_folder + (is_alone ? "" : "arrays/")); });
    if (!is_alone) try_to([&] { data().write_value(failure_key, report, std::nullopt); });
  }

  void turn_others_away(const Json& report) const {
    Reception reception(folder_, claim_, report);
    const PollDeadline deadline(folder_, options_.timeout_seconds);
    while (std::cmp_less(reception.hosts_answered() + 1, manifest_.hosts) && deadline.pause()) {
      reception.answer_new_questions();
    }
  }

  void write_with_others() {
    std::atomic<bool> stopping{false};
    const Future<Done> own = start_on_own_thread([&](const FutureState&) {
      const CancellationScope stop([&] { return stopping.load(); });
      write_share();
    });
    try {
      gather_receipts(*own.state());
    } catch (...) {
      stopping = true;
      own.state()->wait();
      throw;
    }
    own.get();
    if (claim_ != nullptr) claim_->is_common_knowledge = true;
    check_receipts();
    remove_subfolder(folder_, joining_folder);
  }

  // Even after a failure of its own it goes on, so that every host comes to hear of that.
  void gather_receipts(const FutureState& own) const {
    Reception reception(folder_, claim_,
                        {{"data", data_name()},
                         {"hosts", manifest_.hosts},
                         {"token", claim_ != nullptr ? claim_->token() : ""}});
    std::size_t news = 0;
    for (PollDeadline deadline(folder_, options_.timeout_seconds);;) {
      const bool is_idle = own.done();
      const std::vector<std::string> received = data().list_prefix("hosts/", Listing::deep);
      const std::vector<int> missing = hosts_not_in(received);
      if (missing.empty() && is_idle) return;
      if (!missing.empty()) reception.answer_new_questions();
      // Once every host knows the token, each sees for itself that it has changed.
      if (claim_ != nullptr &&
          (claim_->is_common_knowledge ||
           std::cmp_greater_equal(reception.hosts_answered() + 1, manifest_.hosts))) {
        claim_->check();
      }
      const std::size_t known = reception.hosts_answered() + received.size() + (is_idle ? 1 : 0);
      if (std::exchange(news, known) != known) deadline.renew();
      if (deadline.pause() || !is_idle) continue;
      if (own.error()) return;
      throw TimeoutError(fmt::format(
          "host {}{} did not finish within {} s; every one of the {} hosts must call save",
          missing[0], missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "",
          options_.timeout_seconds, manifest_.hosts));
    }
  }

  std::vector<int> hosts_not_in(const std::vector<std::string>& sorted_receipts) const {
    std::vector<int> missing;
    for (int host = 1; host < manifest_.hosts; ++host) {
      if (!std::ranges::binary_search(sorted_receipts, receipt_key(host))) missing.push_back(host);
    }
    return missing;
  }

  void check_receipts() {
    std::vector<Json> receipts(manifest_.hosts);
    receipts[0]["agreed"] = description_.agreed;
    awaiting_for(receipts.size() - 1, folder_.store->write_concurrency(), [&](std::size_t i) {
      Json& receipt = receipts[i + 1] = read_sealed(data(), receipt_key(static_cast<int>(i) + 1));
      throw_if_failure(receipt);
      if (member(receipt, "plan") != plan()) {
        throw InvalidArgumentError(
            fmt::format("hosts 0 and {} have trees that differ in their leaves, or in the shapes, "
                        "dtypes or shardings of those",
                        i + 1));
      }
      receipt.erase("states");
      receipt["own"] = leaves_in(receipt["own"]);
    });
    Agreement agreement;
    for (int host = 0; host < manifest_.hosts; ++host) {
      agreement.add(host, receipts[host]["agreed"]);
      for (const Json& leaf : receipts[host]["own"]) manifest_.differing.insert(leaf.text());
    }
  }

  void follow() {
    const Json answer = ask_host_0(folder_, snapshot_->host(), claim_, options_.timeout_seconds);
    if (answer.is_null()) {
      throw TimeoutError(
          fmt::format("host 0 did not begin within {} s; every one of the {} hosts must call save, "
                      "with a path that they share",
                      options_.timeout_seconds, manifest_.hosts));
    }
    throw_if_failure(answer);
    if (claim_ != nullptr) claim_->learn(string_member(answer, "token", ""));
    manifest_.data_folder = as_string(member(answer, "data"), "data") + "/";
    try {
      if (member(answer, "hosts") != manifest_.hosts) {
        throw InvalidArgumentError(fmt::format("this is one of {} hosts, and host 0 is one of {}",
                                               manifest_.hosts,
                                               dump_json(member(answer, "hosts"))));
      }
      const Json digests = read_sealed(data(), digests_key);
      if (digests.is_null()) throw IoError("host 0 has given it up");
      write_share(keep_differences(*snapshot_, description_.values, digests));
    } catch (...) {
      const Buffer report = seal(describe_failure(snapshot_->host()));
      try_to([&] { data().write_value(receipt_key(snapshot_->host()), report, std::nullopt); });
      throw;
    }
    // Host 0 is the first to give up, so that its account is the one that all of them give.
    for (const PollDeadline deadline(folder_, 2 * options_.timeout_seconds); !is_committed();) {
      throw_if_failure(read_sealed(data(), failure_key));
      check_claim();
      // Its next save clears the report away too.
      if (!data().open_value(receipt_key(snapshot_->host()))) {
        throw IoError("host 0 has given it up");
      }
      if (!deadline.pause()) {
        throw TimeoutError(
            fmt::format("host 0 did not complete it within {} s", 2 * options_.timeout_seconds));
      }
    }
  }

  KvStore folder_;
  std::shared_ptr<Snapshot> snapshot_;
  SaveOptions options_;
  Claim* claim_;
  Description description_;
  Manifest manifest_;
  Generation replaced_;
  std::vector<std::string> superseded_;
};

}  // namespace

Future<Done> save(const KvStore& folder, std::shared_ptr<Snapshot> snapshot,
                  Description description, SaveOptions options) {
  // The caller is not kept waiting for a server.
  if (!options.claim && !folder.store->is_remote()) check_free(folder, options.overwrite);
  snapshot->finish();
  auto attempt = std::make_shared<Attempt>(folder, std::move(snapshot), std::move(description),
                                           std::move(options));
  return start_saving([attempt = std::move(attempt)] { attempt->run(); });
}

std::string save_now(const KvStore& folder, std::shared_ptr<Snapshot> snapshot,
                     Description description, SaveOptions options) {
  Attempt attempt(folder, std::move(snapshot), std::move(description), std::move(options));
  attempt.run();
  return attempt.data_folder();
}

Future<Done> start_saving(std::function<void()> work) {
  const Future<Done> saved =
      start_on_own_thread([work = std::move(work)](const FutureState& state) {
        const CancellationScope cancelled([&] { return state.done(); });
        work();
      });
  track_write(saved.state());
  return saved;
}

}  // namespace einkorn::checkpoint
