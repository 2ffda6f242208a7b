#include "einkorn/json/json.h"

#include <doctest/doctest.h>

#include <cmath>

#include "einkorn/json/text.h"

namespace einkorn {
namespace {

TEST_CASE("JSON is written with sorted members, and read back exactly") {
  const std::string text =
      R"({"a":[null,true,-9223372036854775808,18446744073709551615,1.0,1e+300],"b":{},)"
      R"("c":"\"\\\n\u007f\u00e9\ud83d\ude00 NaN","d":[NaN,Infinity,-Infinity]})";
  CHECK(dump_json(parse_json(text)) == text);
  CHECK(dump_json(parse_json("\xef\xbb\xbf{\"b\": 1, \"a\": 2, \"b\": 3}")) == R"({"a":2,"b":3})");
  CHECK(dump_strict_json({"\u00e9", HUGE_VAL}) == "[\"\u00e9\",null]");
}

TEST_CASE("text that is no JSON, or too deep, is refused") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(dump_json(parse_json(nested(max_json_depth))) == nested(max_json_depth));
  for (const std::string& text : {std::string(), std::string("[1,]"), nested(max_json_depth + 1)}) {
    CHECK_THROWS_AS(parse_json(text), InvalidArgumentError);
    CHECK(parse_strict_json(text).is_null());
  }
  CHECK(parse_strict_json("NaN").is_null());
}

TEST_CASE("braces make an object only of named pairs") {
  CHECK(dump_json({{"a", {1, 2}}, {"b", {{"c", {}}}}}) == R"({"a":[1,2],"b":{"c":null}})");
  CHECK(dump_json({{"a", 1}, {2, 3}}) == R"([["a",1],[2,3]])");
  CHECK(dump_json(Json::array({{"a", 1}})) == R"([["a",1]])");
}

TEST_CASE("a value that is asked for what it is not throws, and shows no secret") {
  const Json secret = "hunter2";
  CHECK_THROWS_WITH_AS(secret["a"],
                       "a member has the wrong type: it must be an object, and is a string",
                       JsonTypeError);
  CHECK_THROWS_AS(secret[0], JsonTypeError);
  CHECK_THROWS_AS(secret.get<double>(), JsonTypeError);
  CHECK_THROWS_AS(Json(1).get<bool>(), JsonTypeError);
  CHECK_THROWS_AS(Json(1).text(), JsonTypeError);
  const Json pair{1, 2};
  CHECK_THROWS_AS(pair[2], JsonTypeError);
}

TEST_CASE("values are ordered, and numbers are compared by their values") {
  const Json sorted = parse_json(R"([null, false, true, -1, 0.5, 1, 9223372036854775808,
      18446744073709551615, {"a": 1}, [], [1], [1, 0], "", "a"])");
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    for (std::size_t j = 0; j < sorted.size(); ++j) {
      CHECK((sorted[i] < sorted[j]) == (i < j));
      CHECK((sorted[i] == sorted[j]) == (i == j));
    }
  }
  CHECK(Json(1) == Json(1.0));
  CHECK(Json(-1) != Json(UINT64_MAX));
}

}  // namespace
}  // namespace einkorn
