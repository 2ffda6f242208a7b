#include "einkorn/store/ocdbt/commit_queue.h"

#include <deque>
#include <set>

#include "einkorn/base/entropy.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/memory_object.h"

namespace einkorn::ocdbt {
namespace {

struct Waiting {
  std::shared_ptr<const Writer> writer;
  Commit commit;
  Future<Outcome> future{};
  Outcome outcome{};
  std::exception_ptr error = nullptr;
};

// A store, and a manner of writing to it.
using QueueName = std::pair<std::string, std::string>;

struct Queues {
  std::mutex mutex;
  // A queue is here while a thread is working through it.
  std::map<QueueName, std::deque<Waiting>> by_name;
  std::multiset<std::string> held;
  std::condition_variable released;
};
PerProcess<Queues> commit_queues;

class Batch {
 public:
  explicit Batch(std::vector<Waiting>& commits)
      : commits_(commits), writer_(*commits[0].writer), database_(*writer_.database) {}

  // False if another process has come first.
  bool try_commit() {
    const HeadPtr head = database_.read_head();
    const Manifest before = head->manifest.value_or(Manifest{writer_.config_if_new, {}});
    latest_ = head->latest();
    DataWriter files(database_.data(), writer_.files);
    for (Waiting& waiting : commits_) {
      if (admit(waiting, before.config)) add(waiting, before.config, files);
    }
    if (mutations_.empty()) return true;
    const Manifest after = write_version(database_, before, mutations_, files);
    files.commit();
    try {
      return database_.replace_head(*head, after);
    } catch (const UnknownOutcomeError&) {
      // The history says whose version took that number.
      const Version ours = after.history.versions.back();
      const auto found = database_.find_version(
          *database_.read_head(),
          [&](std::uint64_t generation, std::uint64_t) { return generation > ours.generation; });
      if (!found || found->generation != ours.generation) throw;
      return found->time == ours.time &&
             generation_of({"", found->root}) == generation_of({"", ours.root});
    }
  }

 private:
  Generation generation_now(const std::string& key) const {
    const auto changed = mutations_.find(key);
    const std::optional<Entry> entry =
        changed != mutations_.end() ? changed->second : database_.find(latest_, key);
    return entry ? generation_of(*entry) : Generation();
  }

  bool admit(Waiting& waiting, const Config& config) const {
    waiting.outcome = {};
    waiting.error = nullptr;
    try {
      waiting.writer->check(config);
      if (waiting.commit.check) waiting.commit.check(latest_);
    } catch (const Error&) {
      waiting.error = std::current_exception();
      return false;
    }
    const std::vector<KeyChange>& changes = waiting.commit.changes;
    for (std::size_t i = 0; i < changes.size(); ++i) {
      if (changes[i].if_equal && changes[i].if_equal != generation_now(changes[i].key)) {
        waiting.outcome.refused.push_back(i);
      }
    }
    return waiting.outcome.refused.empty();
  }

  void add(Waiting& waiting, const Config& config, DataWriter& files) {
    for (KeyChange& change : waiting.commit.changes) {
      std::optional<Entry> entry;
      if (change.value && !change.place) {
        std::uint64_t size = 0;
        for (const Buffer& part : *change.value) size += part.size();
        if (size > config.max_inline_value_bytes) {
          // It stays there for another try.
          change.place = files.append(writer_.files.value_prefix, *change.value);
        } else {
          entry = {
              change.key, {nullptr, 0, size}, make_joined_object(*change.value)->read(0, size)};
        }
      }
      if (change.place) entry = {change.key, *change.place};
      waiting.outcome.generations.push_back(entry ? generation_of(*entry) : Generation());
      if (entry || !generation_now(change.key).empty()) mutations_[change.key] = std::move(entry);
    }
  }

  std::vector<Waiting>& commits_;
  const Writer& writer_;
  const Database& database_;
  Version latest_;
  Mutations mutations_;
};

// A commit with a check goes first in its batch, since that looks at the stored version.
std::vector<Waiting> take_batch(const QueueName& name) {
  Queues& queues = commit_queues.get();
  std::unique_lock lock(queues.mutex);
  queues.released.wait(lock, [&] { return !queues.held.contains(name.first); });
  std::deque<Waiting>& queue = queues.by_name[name];
  std::vector<Waiting> batch;
  for (; !queue.empty() && (batch.empty() || !queue.front().commit.check); queue.pop_front()) {
    batch.push_back(std::move(queue.front()));
  }
  if (batch.empty()) queues.by_name.erase(name);
  return batch;
}

void work_through(const QueueName& name) {
  for (std::vector<Waiting> batch; !(batch = take_batch(name)).empty();) {
    std::exception_ptr error;
    try {
      for (int attempt = 0; !Batch(batch).try_commit();) back_off(++attempt);
    } catch (...) {
      error = capture_error();
    }
    for (Waiting& waiting : batch) {
      waiting.commit = {};
      FutureState& state = *waiting.future.state();
      if (error || waiting.error) state.set_error(error ? error : waiting.error);
      state.set_value(std::move(waiting.outcome));
    }
  }
}

}  // namespace

Outcome make_commit(std::shared_ptr<const Writer> writer, Commit commit) {
  const QueueName name(writer->store, writer->manner);
  const Future<Outcome> future;
  bool is_idle = false;
  {
    Queues& queues = commit_queues.get();
    const std::lock_guard lock(queues.mutex);
    is_idle = !queues.by_name.contains(name);
    queues.by_name[name].push_back({std::move(writer), std::move(commit), future});
  }
  // A thread of its own, so that one caller's cancellation is not the others'.
  if (is_idle) post_elastic([name] { work_through(name); });
  return future.get();
}

std::shared_ptr<void> hold_commits(const std::string& store) {
  Queues& queues = commit_queues.get();
  std::unique_lock lock(queues.mutex);
  const auto place = queues.held.insert(store);
  lock.unlock();
  return {nullptr, [&queues, place](void*) {
            const std::lock_guard again(queues.mutex);
            queues.held.erase(place);
            queues.released.notify_all();
          }};
}

}  // namespace einkorn::ocdbt
