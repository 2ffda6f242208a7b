// A JSON pointer (RFC 6901), which names a value inside another: "/layers/0/name".
#pragma once

#include <optional>

#include "einkorn/json/json.h"

namespace einkorn {

class JsonPointer {
 public:
  // Throws an InvalidArgumentError if the text is no pointer.
  explicit JsonPointer(std::string text);

  const std::string& text() const { return text_; }
  // Null if there is no such value.
  const Json* find(const Json& document) const;
  // Makes the objects that are missing on the way. "-" is a new last item of a list. Throws an
  // InvalidArgumentError if the way leads through another kind of value, or past a list's end.
  void assign(std::optional<Json>& document, Json value) const;

 private:
  std::string text_;
  std::vector<std::string> names_;
};

}  // namespace einkorn
