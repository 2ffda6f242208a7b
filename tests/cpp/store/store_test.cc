// One suite for every store. tests/python/cloud/test_store_suite.py runs it on servers.
#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "einkorn/base/error.h"
#include "einkorn/store/drivers/file_store.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

using KeyList = std::vector<std::string>;

struct StoreFixture {
  std::string key(const std::string& name) const { return root + name; }

  std::optional<Generation> put(const std::string& name, std::string_view value,
                                std::optional<Generation> if_equal = std::nullopt) const {
    const Buffer parts[] = {Buffer::copy_of(value.substr(0, value.size() / 2)),
                            Buffer::copy_of(value.substr(value.size() / 2))};
    const Location place = written_at.value_or(Location{store, root});
    return place.store->write(place.key + name, parts, {.if_equal = std::move(if_equal)});
  }

  std::string get(const std::string& name) const {
    const ObjectPtr object = store->open(key(name));
    return object ? std::string(object->read(0, object->size()).view()) : "absent";
  }

  KeyList list(const std::string& prefix, Listing listing) const {
    KeyList names = store->list(key(prefix), listing);
    for (std::string& name : names) name.erase(0, root.size());
    return names;
  }

  StorePtr store;
  std::string root;
  // For a store that is read only: the folder that it shows.
  std::optional<Location> written_at{};
};

struct OnDisk : StoreFixture {
  OnDisk() : StoreFixture{make_file_store(), std::filesystem::temp_directory_path() / "ekXXXXXX"} {
    REQUIRE(mkdtemp(root.data()) != nullptr);
    root += "/";
    folder = root;
  }
  OnDisk(const OnDisk&) = delete;
  OnDisk& operator=(const OnDisk&) = delete;
  ~OnDisk() { std::filesystem::remove_all(folder); }

  std::string folder;
};

// Runs the test once for each store that is defined, if it needs no server and can be written.
struct Defined : OnDisk {
  Defined() {
    for (const StoreDefinition& definition : store_definitions()) {
      const bool is_adapter = definition.url_form == UrlForm::adapter;
      if ((definition.url_form != UrlForm::path && !is_adapter) || definition.schemes.empty())
        continue;
      SUBCASE(definition.driver.c_str()) {
        const std::string& scheme = definition.schemes[0];
        const Location place =
            resolve_url(is_adapter ? "file://" + folder + "base|" + scheme + ":root/"
                                   : scheme + "://" + folder);
        if (place.store->is_read_only()) continue;
        store = place.store;
        root = place.key;
      }
    }
  }
};

struct AtUrl : StoreFixture {
  AtUrl() {
    static int fixtures = 0;
    const std::string folder = std::to_string(fixtures++) + "/";
    const char* url = std::getenv("EINKORN_TEST_STORE");
    const Location place = resolve_url((url != nullptr ? url : "memory://store_test/") + folder);
    store = place.store;
    root = place.key;
    if (const char* shown = std::getenv("EINKORN_TEST_FOLDER")) {
      written_at = resolve_url(shown + folder);
    }
  }
};

#define EVERY_STORE Defined, AtUrl

TEST_CASE_TEMPLATE("a store reads ranges of what was written", Fixture, EVERY_STORE) {
  const Fixture at;
  CHECK(at.get("a/b") == "absent");
  at.put("a/b", "0123456789");
  const ObjectPtr object = at.store->open(at.key("a/b"));
  CHECK(object->read(3, 4).view() == "3456");
  CHECK(object->read(10, 0).empty());
  CHECK_THROWS_AS(object->read(8, 3), CorruptDataError);
  CHECK_THROWS_AS(object->read(1, ~std::uint64_t{0}), CorruptDataError);
  CHECK(at.get("a") == "absent");
  CHECK(at.get("a/b/c") == "absent");
}

TEST_CASE_TEMPLATE("a store reads the same bytes whatever it is told to expect", Fixture,
                   EVERY_STORE) {
  using Part = ReadHint::Part;
  const Fixture at;
  for (const std::string value : {"", "0123456789"}) {
    at.put("a" + value, value);
    for (const ReadHint& hint :
         {ReadHint{}, ReadHint{Part::range, 3, 4}, ReadHint{Part::range, 3, 40},
          ReadHint{Part::end, 4}, ReadHint{Part::end, 40}, ReadHint{Part::whole, 4},
          ReadHint{Part::whole, 40}}) {
      const ObjectPtr object = at.store->start_open(at.key("a" + value), hint).get();
      CHECK(object->start_read(0, object->size()).get().view() == value);
      const ReadHint known{.unless = object->generation()};
      const ObjectPtr same = at.store->start_open(at.key("a" + value), known).get();
      CHECK(same->read(0, same->size()).view() == value);
      CHECK(at.store->start_open(at.key("b"), hint).get() == nullptr);
    }
  }
}

TEST_CASE_TEMPLATE("a store reads no bytes of a later version", Fixture, EVERY_STORE) {
  const Fixture at;
  at.put("a", std::string(1 << 20, 'o'));
  const ObjectPtr object = at.store->start_open(at.key("a"), {}).get();
  at.put("a", std::string(2 << 20, 'n'));
  if (at.store->is_remote()) {
    CHECK_THROWS_AS(object->read(900'000, 2), VersionGoneError);
  } else {
    CHECK(object->read(900'000, 2).view() == "oo");
  }
}

TEST_CASE_TEMPLATE("a store reads keys with any characters", Fixture, EVERY_STORE) {
  const Fixture at;
  for (const char* name : {"a b", "a+b", "a%20b", "gr\u00fc\u00df/\u9ea6", "a?b#c&d=e", "<'\">"}) {
    at.put(name, name);
    CHECK(at.get(name) == name);
    if (!at.written_at) CHECK(at.list(name, Listing::deep) == KeyList{name});
  }
}

TEST_CASE_TEMPLATE("an open object keeps its version", Fixture, EVERY_STORE) {
  const Fixture at;
  const auto first = at.put("a", "old");
  const ObjectPtr object = at.store->open(at.key("a"));
  CHECK(at.put("a", "new") != first);
  CHECK(object->generation() == first);
  CHECK(object->read(0, 3).view() == "old");
}

TEST_CASE_TEMPLATE("a change whose condition fails does nothing", Fixture, EVERY_STORE) {
  const Fixture at;
  const auto first = at.put("a", "one", Generation());
  REQUIRE(first);
  CHECK(!at.put("a", "two", Generation()));
  const auto second = at.put("a", "two", first);
  CHECK(!at.put("a", "three", first));
  CHECK(!at.store->remove(at.key("a"), {.if_equal = first}));
  CHECK(at.get("a") == "two");
  CHECK(at.store->remove(at.key("a"), {.if_equal = second}) == Generation());
  CHECK(!at.put("a", "four", second));
  CHECK(at.list("", Listing::deep).empty());
}

TEST_CASE_TEMPLATE("racing conditional writes lose nothing", Fixture, EVERY_STORE) {
  const Fixture at;
  at.put("count", "0");
  const auto add = [&] {
    for (int added = 0; added < 15;) {
      const ObjectPtr old = at.store->open(at.key("count"));
      const int count = std::stoi(std::string(old->read(0, old->size()).view()));
      if (at.put("count", std::to_string(count + 1), old->generation())) ++added;
    }
  };
  std::thread threads[] = {std::thread(add), std::thread(add), std::thread(add)};
  for (std::thread& thread : threads) thread.join();
  CHECK(at.get("count") == "45");
}

TEST_CASE("writers that pass lock files from key to key exclude each other, and leave none") {
  const OnDisk at;
  const KeyList keys{at.key("a/0"), at.key("a/1"), at.key("b/0")};
  const auto add = [&] {
    const StorePtr store = make_file_store({.durable = false});
    for (std::size_t added = 0; added < 150;) {
      const std::string& key = keys[added % keys.size()];
      const ObjectPtr old = store->open(key);
      const Buffer longer = Buffer::copy_of(std::string(old ? old->size() + 1 : 1, 'x'));
      const WriteOptions options{old ? old->generation() : Generation(), true};
      if (store->write(key, {&longer, 1}, options)) ++added;
    }
    store->sync(keys);
  };
  std::thread threads[] = {std::thread(add), std::thread(add), std::thread(add)};
  for (std::thread& thread : threads) thread.join();
  for (const std::string& key : keys) CHECK(at.store->open(key)->size() == 150);
  const std::filesystem::recursive_directory_iterator entries(at.root);
  CHECK(std::distance(begin(entries), end(entries)) == 5);
}

TEST_CASE("a lock file that a killed writer has filled is not passed on") {
  const OnDisk at;
  const Buffer value = Buffer::copy_of("value");
  const WriteOptions later{.if_equal = std::nullopt, .sync_later = true};
  at.store->write(at.key("a"), {&value, 1}, later);
  std::filesystem::resize_file(at.key("a.__lock"), 9);
  at.store->write(at.key("b"), {&value, 1}, later);
  CHECK(!std::filesystem::exists(at.key("a.__lock")));
  CHECK(std::filesystem::file_size(at.key("b.__lock")) == 0);
}

TEST_CASE_TEMPLATE("a store lists and removes by prefix", Fixture, EVERY_STORE) {
  const Fixture at;
  for (const char* name : {"b/y/1", "ab", "b/x", "a", "b/y/0"}) at.put(name, "value");
  CHECK(at.list("", Listing::deep) == KeyList{"a", "ab", "b/x", "b/y/0", "b/y/1"});
  CHECK(at.list("", Listing::shallow) == KeyList{"a", "ab", "b/"});
  CHECK(at.list("b/y", Listing::shallow) == KeyList{"b/y/"});
  CHECK(at.list("c/", Listing::deep).empty());
  at.store->remove_prefix(at.key("b/y/"));
  CHECK(at.list("", Listing::deep) == KeyList{"a", "ab", "b/x"});
}

TEST_CASE_TEMPLATE("an upload appears only when committed", Fixture, EVERY_STORE) {
  const Fixture at;
  at.store->begin_upload(at.key("a/b"))->append("dropped");
  CHECK(at.list("", Listing::deep).empty());
  std::string before = "absent";
  for (const char* word : {"first", "second"}) {
    const auto upload = at.store->begin_upload(at.key("a/b"));
    upload->append(word);
    upload->append("!");
    CHECK(at.get("a/b") == before);
    upload->commit();
    before = std::string(word) + "!";
    CHECK(at.get("a/b") == before);
  }
}

}  // namespace
}  // namespace einkorn
