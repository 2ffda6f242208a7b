#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "einkorn/einkorn.h"

namespace einkorn {
namespace {

using Values = std::vector<std::int32_t>;
using Sizes = std::vector<std::int64_t>;

Values values_in(const Array& array) {
  const Tensor tensor = array.read().get();
  const auto values = values_of<std::int32_t>(tensor);
  return {values.begin(), values.end()};
}

Array make_grid() {
  const Array grid = Array::create(
      "memory://",
      {.dtype = DType::int32, .shape = {2, 3}, .chunks = {1, 2}, .labels = {"y", "x"}});
  grid.write(make_tensor({2, 3}, Values{0, 1, 2, 3, 4, 5})).get();
  return grid;
}

TEST_CASE("indexing an array gives views") {
  const Array grid = make_grid();
  CHECK(grid.chunks() == Sizes{1, 2});
  CHECK(values_in(grid[1]) == Values{3, 4, 5});
  CHECK(values_in(grid(1, 2)) == Values{5});
  CHECK(values_in(grid(Sizes{1, 0}, Sizes{0, 2})) == Values{3, 5, 0, 2});
  CHECK(values_in(grid.along("x", Range{0, 3, 2})) == Values{0, 2, 3, 5});
  CHECK(values_in(grid.transposed({1, 0})) == Values{0, 3, 1, 4, 2, 5});
  CHECK(grid(Range{1, 2}).origin() == Sizes{1, 0});
  CHECK(grid(Range{1, 2}).translated().origin() == Sizes{0, 0});
  CHECK(values_of<double>(grid(1, 1).astype(DType::float64).read().get())[0] == 4);
  CHECK_THROWS_AS(grid[-1], OutOfRangeError);
  CHECK_THROWS_AS(grid[2].read().get(), OutOfRangeError);
  CHECK_THROWS_AS(values_of<float>(grid.read().get()), WrongTypeError);
}

TEST_CASE("writes broadcast, copy, and report through their futures") {
  const Array grid = make_grid().resize({3, 3});
  std::promise<void> called;
  const WriteFuture write = grid[2].write(9);
  write.when_done([&] { called.set_value(); });
  called.get_future().get();
  CHECK((write.done() && write.wait_for(0)));
  grid[0].write(grid[1]).get();
  CHECK(values_in(grid) == Values{3, 4, 5, 3, 4, 5, 9, 9, 9});
  CHECK_THROWS_AS(grid.write(make_tensor({2}, Values{1, 2})).get(), Error);
  CHECK_THROWS_AS(Array::open("memory://"), NotFoundError);
}

TEST_CASE("a transaction's writes are seen only after its commit") {
  const Array row = make_grid()[0];
  const ArrayTransaction kept({.atomic = true});
  const ArrayTransaction dropped;
  row.with_transaction(kept).write(7).get();
  row.with_transaction(dropped).write(8).get();
  CHECK(values_in(row.with_transaction(kept)) == Values{7, 7, 7});
  CHECK(values_in(row) == Values{0, 1, 2});
  kept.commit().get();
  dropped.abort();
  CHECK(values_in(row) == Values{7, 7, 7});
}

TEST_CASE("a transaction runs again if what it read has changed") {
  const Array cell = make_grid()(0, 0);
  int attempts = 0;
  ArrayTransaction::run([&](const ArrayTransaction& transaction) {
    const int seen = values_in(cell.with_transaction(transaction))[0];
    if (++attempts == 1) cell.write(40).get();
    cell.with_transaction(transaction).write(seen + 2).get();
  });
  CHECK(attempts == 2);
  CHECK(values_in(cell) == Values{42});
}

TEST_CASE("an array holds strings or times") {
  using Strings = std::vector<std::string>;
  for (const char* name : {"ustring", "string", "U2"}) {
    const Array words = Array::create("memory://", {.shape = {2, 2}, .dtype_name = name});
    words.write_strings({"a", "", "\u00e9b", "c"}).get();
    words[0].write_strings({"z"}).get();
    CHECK(words.dtype_name() == name);
    CHECK(words.transposed({1, 0}).read().get_strings() == Strings{"z", "\u00e9b", "z", "c"});
    CHECK_THROWS_AS(words.write_strings({"a", "b", "c"}), InvalidArgumentError);
    CHECK_THROWS_AS(words.read().get(), WrongTypeError);
    CHECK_THROWS_AS(words.write(1), WrongTypeError);
    CHECK_THROWS_AS(MapDataset::source(sources::rows(words))[0], Error);
  }
  const Array times = Array::create("memory://", {.shape = {2}, .dtype_name = "datetime64[s]"});
  times.write(make_tensor({2}, Values{5, 6})).get();
  CHECK(values_of<std::int64_t>(times.read().get())[1] == 6);
  CHECK_THROWS_AS(times.read().get_strings(), WrongTypeError);
}

TEST_CASE("a group holds arrays, groups and attributes") {
  for (const char* format : {"zarr3", "zarr", "n5"}) {
    const ArrayGroup root = ArrayGroup::create("memory://", format);
    root.create_array("raw/a", {.dtype = DType::int32, .shape = {2}}).write(3).get();
    root.create_group("more").set_attributes(R"({"unit": "K"})");
    const ArrayTransaction transaction({.atomic = true});
    root.with_transaction(transaction).open_array("raw/a")[0].write(4).get();
    CHECK(values_in(root.open_group("raw").open_array("a")) == Values{3, 3});
    transaction.commit().get();
    CHECK(values_in(root.open_array("raw/a")) == Values{4, 3});
    CHECK(root.members() == std::vector<std::string>{"more", "raw"});
    CHECK((root.has_array("raw/a") && root.has_group("raw") && !root.has_array("raw")));
    CHECK(root.open_group("more").attributes().find(R"("unit":"K")") != std::string::npos);
    CHECK_THROWS_AS(root.open_array("raw/a", Array::Access::read).write(1).get(), Error);
    CHECK_THROWS_AS(root.open_array("absent"), NotFoundError);
  }
  CHECK_THROWS_AS(ArrayGroup::open("memory://"), NotFoundError);
}

TEST_CASE("attributes that are set through a cast reach the consolidated metadata") {
  std::string folder = std::filesystem::temp_directory_path() / "ekXXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const ArrayGroup root = ArrayGroup::create(folder, "zarr");
  const Array array = root.create_array("a", {.dtype = DType::int32, .shape = {2}});
  root.consolidate();
  array.astype(DType::int64).set_attributes(R"({"unit": "kelvin"})");
  std::string text;
  std::getline(std::ifstream(folder + "/.zmetadata"), text, '\0');
  CHECK(text.find("kelvin") != std::string::npos);
  std::filesystem::remove_all(folder);
}

TEST_CASE("an array feeds a pipeline") {
  const Array grid = make_grid();
  Element row = MapDataset::source(sources::rows(grid))[1];
  CHECK(values_of<std::int32_t>(row)[2] == 5);

  Element patch = MapDataset::patches({{"grid", grid}}, {.shape = {1, 2}, .count = 4})[3];
  const auto origin = values_of<std::int64_t>(patch.as_dict().at("origin"));
  CHECK(values_of<std::int32_t>(patch.as_dict().at("grid"))[0] == 3 * origin[0] + origin[1]);
  CHECK_THROWS_AS(dumps(MapDataset::source(sources::rows(grid))), UnsupportedError);
}

}  // namespace
}  // namespace einkorn
