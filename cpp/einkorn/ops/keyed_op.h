// The base of the ops that replace some of an element's values.
#pragma once

#include <string>
#include <string_view>

#include "einkorn/base/error.h"
#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {

// Throws `error` again, with the op and any key before its message.
[[noreturn]] void rethrow_from(std::string_view op, const Error& error, std::string_view key = "");

bool has_key(const KeyList& keys, const std::string& key);

// Throws if a name comes twice.
void check_distinct(std::string_view op, const KeyList& names);

// The value that a key of a KeyedOp stands for.
inline Element& value_at(Element& element, const std::string& key) {
  return key.empty() ? element : element.as_dict().at(key);
}

// The parameter `key` of a KeyedOp: None, one name or several.
Parameter keys(std::string name = "key");
// Its names, which may be none.
KeyList keys_in(Parameters& given, std::string_view name);

class KeyedOp : public DefinedOp {
 public:
  explicit KeyedOp(Parameters& given);
  // For one that has no such parameter.
  KeyedOp(Parameters& given, KeyList keys) : DefinedOp(given), keys_(std::move(keys)) {}

  std::vector<std::string> replaced_keys() const final { return keys_; }
  // Never empty: "" stands for the element itself.
  const KeyList& keys() const { return keys_; }

 protected:
  // Calls visit(key) for each key, and says in any error where it arose.
  template <typename Visit>
  void for_each_key(Visit visit) const {
    for_each_of(keys_, visit);
  }
  template <typename Visit>
  void for_each_of(const KeyList& keys, Visit visit) const {
    for (const std::string& key : keys) {
      try {
        visit(key);
      } catch (const Error& error) {
        rethrow_from(name(), error, key);
      }
    }
  }

 private:
  KeyList keys_;
};

// An op that treats each of its values alone. A result keeps the meaning that its input had.
class ValueOp : public KeyedOp {
 public:
  using KeyedOp::KeyedOp;
  void apply(Element& element, OpContext& context) const final;
  void apply_to_batch(Element& batch, OpContext& context) const override;

 private:
  virtual Tensor transform(Element& value, OpContext& context) const = 0;
};

}  // namespace einkorn::ops
