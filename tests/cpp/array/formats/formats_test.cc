// One suite for every format that is registered.
#include <doctest/doctest.h>

#include <numeric>

#include "einkorn/array/open/group.h"
#include "einkorn/kvstore/metadata_edit.h"

namespace einkorn::arrays {
namespace {

// Every format can hold this one.
Json new_array_spec() {
  return parse_json(
      R"({"create": true, "dtype": "uint8", "schema": {"domain": {"shape": [5, 4, 3, 1]},
      "chunk_layout": {"read_chunk": {"shape": [2, 3, 2, 1]}}}})");
}

std::string bytes_in(const NdArray& array) { return {array.data(), array.data() + array.count()}; }

TEST_CASE("each format stores an array, which opens by its URL, by its spec and by detection") {
  for (const ArrayFormat* format : stored_formats()) {
    CAPTURE(format->name());
    const OpenOptions options{.context = std::make_shared<Context>(Json::object(), nullptr)};
    Json spec = new_array_spec();
    spec.update({{"driver", format->name()}, {"kvstore", "memory://a/"}});
    const Array array = open(spec, options);
    const NdArray numbers = NdArray::allocate(array.dtype(), shape_of(array.domain()));
    std::iota(numbers.data(), numbers.data() + numbers.count(), 1);
    array.write(numbers).get();
    for (const Json& name : {Json(spec_url(array.spec())), array.spec(), Json("memory://a")}) {
      const Array again = open(name, options);
      CHECK(again.spec()["driver"].text() == format->name());
      CHECK(bytes_in(again.read_now()) == bytes_in(numbers));
    }
    CHECK(holds_array(*array.driver->kvstore().value().store, "a/"));
    CHECK_THROWS_AS(open(spec, options), AlreadyExistsError);
  }
}

TEST_CASE("each format has groups and attributes, or refuses them") {
  for (const ArrayFormat* format : stored_formats()) {
    CAPTURE(format->name());
    const KvStore folder = KvStore::open("memory://", nullptr);
    if (format->group_key().empty()) {
      CHECK_THROWS_AS(Group::open(folder, format->name(), true), UnsupportedError);
      continue;
    }
    CHECK_THROWS_AS(Group::open(folder, format->name(), false), NotFoundError);
    const Array array =
        Group::open(folder, format->name(), true).open_array("a/b", new_array_spec(), {});
    const Group root = Group::open(folder, "auto", false);
    CHECK(root.driver() == format->name());
    CHECK(root.members() == std::vector<std::string>{"a"});
    CHECK(root.kind_of("a") == NodeKind::group);
    CHECK(root.kind_of("a/b") == NodeKind::array);
    CHECK(root.kind_of("c") == NodeKind::nothing);
    CHECK(!holds_array(*folder.store, "a/"));
    change_attributes(array, {{"kept", 1}, {"removed", 2}}, {});
    change_attributes(array, Json::object(), {"removed"});
    CHECK(dump_json(read_attributes(array)) == R"({"kept":1})");
    root.change_attributes({{"own", 3}}, {});
    CHECK(root.attributes()["own"].get<int>() == 3);
  }
}

}  // namespace
}  // namespace einkorn::arrays
