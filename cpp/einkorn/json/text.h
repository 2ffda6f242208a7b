// JSON to and from text. Only text.cc includes the library that does it, which is slow to compile.
#pragma once

#include "einkorn/json/json.h"

namespace einkorn {

inline constexpr int max_json_depth = 200;

// These two also take the bare NaN, Infinity and -Infinity that Python writes. The text is ASCII.
Json parse_json(std::string_view text);
std::string dump_json(const Json& json);

// These two are for other programs, and keep to the standard. Text that is not JSON gives null. A
// string that is not UTF-8 is a JsonTypeError, and a number that is not finite is written as null.
Json parse_strict_json(std::string_view text);
std::string dump_strict_json(const Json& json);

// What a text holds, in its order, for a reader that builds values of its own.
class JsonEvents {
 public:
  virtual ~JsonEvents() = default;
  virtual void on_scalar(Json value) = 0;
  virtual void on_open(bool is_object) = 0;
  virtual void on_name(std::string name) = 0;
  virtual void on_close(bool is_object) = 0;
  // It must throw.
  virtual void on_error(std::string_view message) = 0;
};

// Keeps `reached` at the end of what has been read.
void scan_json(std::string_view text, JsonEvents& events, const char*& reached);

}  // namespace einkorn
