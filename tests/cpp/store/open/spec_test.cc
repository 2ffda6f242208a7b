#include "einkorn/store/open/spec.h"

#include <doctest/doctest.h>

#include "einkorn/store/open/definition.h"
#include "einkorn/store/open/url.h"

namespace einkorn {
namespace {

// An adapter whose keys are those of its base, after the base's key.
class InsideStore final : public Store {
 public:
  explicit InsideStore(Location base) : base_(std::move(base)) {}

  std::string describe(std::string_view key) const override {
    return base_.describe() + "|inside:" + std::string(key);
  }
  bool may_block() const override { return base_.store->may_block(); }
  int write_concurrency() const override { return base_.store->write_concurrency(); }
  const void* memory_identity() const override { return base_.store->memory_identity(); }

  ObjectPtr open(const std::string& key) const override {
    return base_.store->open(base_.key + key);
  }
  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    std::vector<std::string> keys = base_.store->list(base_.key + prefix, listing);
    for (std::string& key : keys) key.erase(0, base_.key.size());
    return keys;
  }
  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    return base_.store->write(base_.key + key, parts, {options.if_equal});
  }
  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    return base_.store->remove(base_.key + key, {options.if_equal});
  }

 private:
  Location base_;
};

const StoreRegistration inside_registration({
    .driver = "inside",
    .schemes = {"inside"},
    .url_form = UrlForm::adapter,
    .open = [](const StoreArguments& given) -> StorePtr {
      return std::make_shared<InsideStore>(given.base);
    },
});

TEST_CASE("URLs name a store and a key") {
  CHECK(resolve_url("file:///a%20b/c").key == "/a b/c");
  CHECK(resolve_url("/a%20b").key == "/a%20b");
  CHECK(resolve_url("memory://a").store == resolve_url("memory://b").store);
  CHECK(format_url({"file", "/a b"}) == "file:///a%20b");
  for (const char* url : {"gs://bucket/a%20b", "s3://bucket/a%20b", "https://host:8/a%20b?c=d"}) {
    CHECK(parse_url(url).path.ends_with("a b"));
    CHECK(format_url(parse_url(url)) == url);
  }
  CHECK_THROWS_AS(resolve_url("ftp://host/key"), UnsupportedError);
}

TEST_CASE("each store's URL and spec name each other, and an unknown member is refused") {
  for (const StoreDefinition& store : store_definitions()) {
    if (store.schemes.empty()) {
      const Json spec = {{"driver", store.driver}, {"base", "memory://"}, {"unknown", 1}};
      CHECK_THROWS_AS(kvstore_url(spec), UnsupportedError);
      CHECK_THROWS_WITH(normalize_kvstore_spec(spec), doctest::Contains("unknown"));
      continue;
    }
    const std::string& scheme = store.schemes[0];
    const std::string url = store.url_form == UrlForm::adapter
                                ? "memory://base/|" + scheme + ":a%20b"
                                : scheme + "://place/a%20b";
    CAPTURE(url);
    Json spec = normalize_kvstore_spec(url);
    CHECK(spec["driver"].text() == store.driver);
    CHECK(kvstore_url(spec) == url);
    CHECK(kvstore_url(normalize_kvstore_spec(kvstore_spec_with_defaults(spec))) == url);
    spec["unknown"] = 1;
    CHECK_THROWS_AS(normalize_kvstore_spec(spec), InvalidArgumentError);
  }
}

TEST_CASE("adapters nest, and any other bar is a part of a file's name") {
  const Location place = resolve_url("memory://spec_test/|inside:b/|inside:c");
  const Buffer value = Buffer::copy_of("value");
  place.store->write(place.key, {&value, 1}, {});
  CHECK(resolve_url("memory://a").store->open("spec_test/b/c")->size() == 5);
  CHECK(resolve_url("memory://a|b:c").key == "a|b:c");
  CHECK(resolve_url("/a|inside:c").key == "/a|inside:c");
  CHECK_THROWS_AS(normalize_kvstore_spec("memory://a|inside:b|rar:c"), UnsupportedError);
}

}  // namespace
}  // namespace einkorn
