// A commit is whole or absent, whenever it is cut short and whatever fails.
#include <cerrno>
#include <cstring>

#include "store/journal/ledger.h"

namespace einkorn {
namespace {

constexpr Journals every_layout[] = {Journals::two_arrays, Journals::one_array,
                                     Journals::outside_arrays};

bool is_whole(const Contents& seen) { return seen == Ledger::before || seen == Ledger::after; }

// Reads, and checks that what was seen is whole, is what other libraries now see, and lasts.
Contents check_recovery(Ledger& ledger, const Ledger::Process& reader, bool backwards) {
  Contents seen = reader.read(backwards);
  REQUIRE(is_whole(seen));
  REQUIRE(ledger.plain() == seen);
  std::mt19937 random;
  ledger.disk.lose_power(0, random);
  REQUIRE(ledger.start().read() == seen);
  return seen;
}

TEST_CASE("a commit that is killed at any step is seen whole or not at all") {
  for (const Journals layout : every_layout) {
    std::map<Contents, int> outcomes;
    for (int step = 0, crashed = 1; crashed != 0; ++step) {
      for (const bool is_open_already : {false, true}) {
        CAPTURE(step);
        Ledger ledger(layout);
        const Ledger::Process early = ledger.start();
        early.read();
        crashed = ledger.crash_commit(step) ? 1 : 0;
        const Contents seen =
            check_recovery(ledger, is_open_already ? early : ledger.start(), is_open_already);
        REQUIRE((crashed != 0 || seen == Ledger::after));
        ++outcomes[seen];
      }
    }
    CHECK(outcomes[Ledger::before] > 40);
    CHECK(outcomes[Ledger::after] > 20);
  }
}

TEST_CASE("a plain write is whole or absent after a kill and a power failure at any step") {
  std::mt19937 random(3);
  for (int step = 0, crashed = 1; crashed != 0; ++step) {
    for (const double chance : {0.0, 0.5, 0.5, 1.0}) {
      Ledger ledger;
      const Buffer value = Buffer::copy_of("new");
      crashed = ledger.disk.crash_at(
          step, [&] { ledger.start().store->write(ledger.disk.root() + "b/0", {&value, 1}, {}); });
      ledger.disk.lose_power(chance, random);
      const std::string stored = ledger.plain().at("b/0");
      CHECK((stored == "new" || (crashed != 0 && stored == "old b0")));
    }
  }
}

TEST_CASE("the next commit clears away what a killed one left") {
  for (const Journals layout : every_layout) {
    for (int step = 0;; ++step) {
      CAPTURE(step);
      Ledger ledger(layout);
      if (!ledger.crash_commit(step)) break;
      ledger.start().commit(Ledger::before);
      REQUIRE(ledger.plain() == Ledger::before);
      for (const std::string& name : ledger.leftovers()) {
        // A key's lock file is empty, and goes when that key is next written.
        REQUIRE_MESSAGE(name.find(".einkorn") == std::string::npos, name);
      }
    }
  }
}

// The number of losses after which the commit was torn, or was gone although it had returned.
int count_bad_power_losses(Journals layout, bool durable) {
  std::mt19937 random(1);
  int bad = 0;
  for (int step = 0, crashed = 1; crashed != 0; ++step) {
    for (const double chance : {0.0, 0.3, 0.5, 0.8}) {
      CAPTURE(step);
      Ledger ledger(layout);
      crashed = ledger.crash_commit(step, {.durable = durable}) ? 1 : 0;
      ledger.disk.lose_power(chance, random);
      try {
        const Contents seen = ledger.start().read(step % 2 == 0);
        bad += (crashed != 0 ? is_whole(seen) : seen == Ledger::after) ? 0 : 1;
        if (durable) check_recovery(ledger, ledger.start(), false);
      } catch (const Error& error) {
        if (durable) FAIL(std::string(error.what()));
        ++bad;
      }
    }
  }
  return bad;
}

TEST_CASE("a commit is whole or absent after a power failure at any step") {
  for (const Journals layout : every_layout) CHECK(count_bad_power_losses(layout, true) == 0);
}

TEST_CASE("the model's power failures do tear a commit that syncs nothing") {
  CHECK(count_bad_power_losses(Journals::one_array, false) > 10);
}

TEST_CASE("recovery can be killed, and lose power, at any of its steps") {
  std::mt19937 random(2);
  int crashes = 0;
  for (int step = 0, crashed = 1; crashed != 0; step += 5) {
    for (int recovery_step = 0, again = 1; again != 0; ++recovery_step) {
      for (const bool loses_power : {false, true}) {
        CAPTURE(step);
        CAPTURE(recovery_step);
        Ledger ledger;
        crashed = ledger.crash_commit(step) ? 1 : 0;
        const bool was_decided =
            !ledger.find("", "committed.__lock").empty() || ledger.plain() == Ledger::after;
        again = ledger.disk.crash_at(recovery_step, [&] { ledger.start().read(step % 2 == 0); });
        crashes += again;
        if (loses_power) ledger.disk.lose_power(0.5, random);
        const Contents seen = check_recovery(ledger, ledger.start(), recovery_step % 2 == 0);
        if (!loses_power) REQUIRE((seen == Ledger::after) == was_decided);
      }
    }
  }
  CHECK(crashes > 200);
}

TEST_CASE("when any call fails, the old data stays or the commit completes") {
  for (const int code : {ENOSPC, EIO}) {
    std::map<std::string, int> endings;
    for (int call = 0, failed = 1; failed != 0; ++call) {
      CAPTURE(call);
      Ledger ledger(code == EIO ? Journals::two_arrays : Journals::one_array);
      const Ledger::Process writer = ledger.start();
      std::string ending = "returned";
      failed = ledger.disk.fail_at(call, code, [&] {
        try {
          writer.commit(Ledger::after);
        } catch (const UnknownOutcomeError&) {
          ending = "unknown";
        } catch (const Error& error) {
          ending = "refused";
          CHECK(std::string(error.what()).find(std::strerror(code)) != std::string::npos);
        }
      });
      ++endings[ending];
      const Contents seen = check_recovery(ledger, writer, false);
      if (ending != "unknown") REQUIRE((seen == Ledger::after) == (ending == "returned"));
      writer.commit(Ledger::after);
      REQUIRE(ledger.plain() == Ledger::after);
    }
    CHECK(endings.size() == 3);
  }
}

TEST_CASE("a reader that cannot write sees what one that can will see") {
  int from_the_journal = 0;
  for (int step = 0;; ++step) {
    CAPTURE(step);
    Ledger ledger;
    if (!ledger.crash_commit(step)) break;
    ledger.disk.read_only = true;
    const Ledger::Process reader = ledger.start();
    const Contents seen = reader.read(step % 2 == 0);
    std::vector<std::string> expected;
    for (const auto& [key, value] : seen) expected.push_back(ledger.disk.root() + key);
    REQUIRE(list_committed({reader.store, ledger.disk.root()}, Listing::deep) == expected);
    from_the_journal += seen != ledger.plain() ? 1 : 0;
    ledger.disk.read_only = false;
    REQUIRE(check_recovery(ledger, reader, false) == seen);
  }
  CHECK(from_the_journal > 3);
}

// Machine 1 has read before, and machine 2 dies in its commit.
int count_torn_network_reads(bool admits_network) {
  int torn = 0;
  for (int step = 0, crashed = 1; crashed != 0; ++step) {
    Ledger ledger;
    ledger.disk.admits_network = admits_network;
    ledger.disk.machine = 1;
    const Ledger::Process reader = ledger.start();
    reader.read();
    ledger.disk.machine = admits_network ? 2 : 0;
    crashed = ledger.crash_commit(step) ? 1 : 0;
    ledger.disk.machine = 1;
    const Contents seen = reader.read(step % 2 == 0);
    torn += is_whole(seen) && seen == ledger.plain() ? 0 : 1;
  }
  return torn;
}

TEST_CASE("a machine with cached attributes sees another's commit whole") {
  CHECK(count_torn_network_reads(true) == 0);
  // The same caches do mislead a reader that takes the filesystem for a local one.
  CHECK(count_torn_network_reads(false) > 0);
}

TEST_CASE("a write from a machine with cached attributes is not undone by recovery") {
  for (int step = 0;; ++step) {
    CAPTURE(step);
    Ledger ledger;
    ledger.disk.machine = 1;
    const Ledger::Process writer = ledger.start();
    const auto put = [&](std::string_view text) {
      const Buffer value = Buffer::copy_of(text);
      writer.store->write(ledger.disk.root() + "b/0", {&value, 1}, {});
    };
    put("first");
    ledger.disk.machine = 2;
    if (!ledger.crash_commit(step)) break;
    ledger.disk.machine = 1;
    put("last");
    ledger.disk.machine = 3;
    REQUIRE(ledger.start().read().at("b/0") == "last");
  }
}

TEST_CASE("a read that a commit overtakes, up to any of its steps, is made again") {
  for (const int machine : {0, 1}) {
    for (int step = 0, crashed = 1; crashed != 0; ++step) {
      CAPTURE(step);
      Ledger ledger;
      ledger.disk.machine = machine;
      const Ledger::Process reader = ledger.start();
      Contents seen;
      bool has_met = false;
      read_isolated(reader.scopes, [&] {
        seen.clear();
        for (const std::string& key : Ledger::keys) {
          if (const ObjectPtr value = reader.store->open(reader.root + key)) {
            seen[key] = value->read(0, value->size()).view();
          }
          if (std::exchange(has_met, true)) continue;
          ledger.disk.machine = 2 * machine;
          crashed = ledger.crash_commit(step) ? 1 : 0;
          ledger.disk.machine = machine;
        }
      });
      REQUIRE(is_whole(seen));
    }
  }
}

TEST_CASE("a filesystem without locks is an error that names the option, which then works") {
  Ledger ledger;
  ledger.disk.has_locks = false;
  CHECK_THROWS_WITH_AS(ledger.start().commit(Ledger::after), doctest::Contains("file_io_locking"),
                       UnsupportedError);
  CHECK(ledger.plain() == Ledger::before);
  ledger.start({.locking = Locking::none}).commit(Ledger::after);
  CHECK(ledger.plain() == Ledger::after);
}

}  // namespace
}  // namespace einkorn
