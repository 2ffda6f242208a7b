#include "einkorn/kvstore/change_order.h"

#include <algorithm>
#include <map>

namespace einkorn::arrays {
namespace {

// Past this many, a change waits for all of its handle's, so that few have to be compared.
constexpr std::size_t most_compared_claims = 1024;

bool box_covers(const Box& outer, const Box& inner) {
  if (outer.size() > inner.size()) return false;
  return std::equal(outer.begin(), outer.end(), inner.begin(),
                    [](Interval a, Interval b) { return a.contains(b); });
}

}  // namespace

bool boxes_meet(const Box& a, const Box& b) {
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (a[i].min > b[i].max || b[i].min > a[i].max) return false;
  }
  return true;
}

// The earlier places share it, and it opens when the last of them goes.
class OrderedChange::Gate {
 public:
  explicit Gate(std::shared_ptr<Place> place) : place_(std::move(place)) {}
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  // Through the queue, so that a long line of changes does not nest.
  ~Gate() {
    if (!has_work_ || process_ != fork_generation()) return;
    place_.reset();
    FutureState::start_change(task_);
  }

  void when_open(std::function<void()> work) {
    task_->when_wanted(std::move(work));
    has_work_ = true;
  }

 private:
  // Later changes may count on it for the earlier ones, even if its own is never started.
  std::shared_ptr<Place> place_;
  std::shared_ptr<FutureState> task_ = std::make_shared<FutureState>();
  std::uint64_t process_ = fork_generation();
  bool has_work_ = false;
};

class OrderedChange::Lines {
 public:
  struct Entry {
    Claim claim;
    Place* place;
    Kind kind;
  };
  struct Line {
    std::vector<Entry> entries;
    // The queued writes since the last other change share one place, and claim everything.
    std::weak_ptr<Place> writes;
  };

  static Lines& get() {
    static PerProcess<Lines> lines;
    return lines.get();
  }

  static bool is_in_the_way(const Entry& earlier, const Claim& claim, Kind kind) {
    return !(kind == Kind::queued_write && earlier.kind == kind) &&
           !(claim.only_reads && earlier.claim.only_reads) &&
           boxes_meet(claim.box, earlier.claim.box);
  }

  bool are_free(std::span<const Claim> claims, Kind kind) const {
    for (const Claim& claim : claims) {
      const auto line = by_handle.find(claim.handle);
      if (line == by_handle.end()) continue;
      for (const Entry& earlier : line->second.entries) {
        if (is_in_the_way(earlier, claim, kind)) return false;
      }
    }
    return true;
  }

  std::mutex mutex;
  std::map<const void*, Line> by_handle;
};

// Held while a change waits or runs. The lines' mutex guards it, and must not be held as it goes.
class OrderedChange::Place {
 public:
  Place() = default;
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  ~Place() {
    if (handles_.empty() || process_ != fork_generation()) return;
    Lines& lines = Lines::get();
    const std::lock_guard lock(lines.mutex);
    for (const void* handle : handles_) {
      const auto line = lines.by_handle.find(handle);
      if (line == lines.by_handle.end()) continue;
      std::erase_if(line->second.entries, [&](const auto& entry) { return entry.place == this; });
      if (line->second.entries.empty()) lines.by_handle.erase(line);
    }
  }

  void enter(Lines::Line& line, Claim claim, Kind kind) {
    handles_.push_back(claim.handle);
    line.entries.push_back({std::move(claim), this, kind});
  }

  void hold_back(const std::shared_ptr<Gate>& gate) {
    if (later_.empty() || later_.back() != gate) later_.push_back(gate);
  }

 private:
  std::vector<const void*> handles_;
  std::vector<std::shared_ptr<Gate>> later_;
  std::uint64_t process_ = fork_generation();
};

OrderedChange::OrderedChange(std::span<const Claim> claims, Kind kind) {
  Lines& lines = Lines::get();
  places_.reserve(claims.size() + 1);
  const std::lock_guard lock(lines.mutex);
  if (kind == Kind::queued_write && lines.are_free(claims, kind)) {
    for (const Claim& claim : claims) {
      Lines::Line& line = lines.by_handle[claim.handle];
      if (places_.emplace_back(line.writes.lock())) continue;
      places_.back() = std::make_shared<Place>();
      places_.back()->enter(line, {claim.handle}, kind);
      line.writes = places_.back();
    }
    return;
  }
  Place& place = *places_.emplace_back(std::make_shared<Place>());
  for (Claim claim : claims) {
    Lines::Line& line = lines.by_handle[claim.handle];
    if (line.entries.size() >= most_compared_claims) claim = {claim.handle};
    for (const Lines::Entry& earlier : line.entries) {
      if (earlier.place == &place || !Lines::is_in_the_way(earlier, claim, Kind::other)) continue;
      if (!gate_) gate_ = std::make_shared<Gate>(places_[0]);
      earlier.place->hold_back(gate_);
    }
    line.writes.reset();
    place.enter(line, claim, Kind::other);
    if (claim.only_reads) continue;
    // Whatever would wait for one of those now waits for this.
    std::erase_if(line.entries, [&](const Lines::Entry& earlier) {
      return earlier.place != &place && box_covers(claim.box, earlier.claim.box);
    });
  }
}

bool OrderedChange::could_begin(std::span<const Claim> claims) {
  Lines& lines = Lines::get();
  const std::lock_guard lock(lines.mutex);
  return lines.are_free(claims, Kind::other);
}

std::shared_ptr<FutureState> OrderedChange::start(
    std::function<std::any(const FutureState&)> work) && {
  auto result = std::make_shared<FutureState>();
  // The place goes first, so that whoever has waited finds nothing in the way.
  std::function<void()> run = [result, places = std::move(places_),
                               work = std::move(work)]() mutable {
    try {
      std::any value = result->done() ? std::any() : work(*result);
      places.clear();
      result->set_value(std::move(value));
    } catch (...) {
      const std::exception_ptr error = capture_error();
      places.clear();
      result->set_error(error);
    }
  };
  if (may_begin()) {
    result->when_wanted(std::move(run));
    FutureState::start_change(result);
  } else {
    std::exchange(gate_, nullptr)->when_open(std::move(run));
  }
  return result;
}

Future<Done> OrderedChange::begin(std::function<Future<Done>()> write) && {
  if (may_begin()) {
    Future<Done> commit = write();
    commit.state()->when_done([places = std::move(places_)]() mutable { places.clear(); });
    return commit;
  }
  Future<Done> result;
  std::exchange(gate_, nullptr)
      ->when_open([outer = result.state(), places = std::move(places_),
                   write = std::move(write)]() mutable {
        if (outer->done()) return;
        try {
          const std::shared_ptr<FutureState> commit = std::exchange(write, nullptr)().state();
          outer->when_done([weak = std::weak_ptr(commit)] {
            if (const auto running = weak.lock()) running->cancel();
          });
          commit->when_done([outer, inner = commit.get(), held = std::move(places)]() mutable {
            held.clear();
            inner->error() ? outer->set_error(inner->error()) : outer->set_value(Done());
          });
        } catch (...) {
          outer->set_error(capture_error());
        }
      });
  return result;
}

}  // namespace einkorn::arrays
