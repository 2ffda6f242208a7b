// What flows through a pipeline: a tree of tensors, scalars, bytes and strings, or an object of
// the interpreter that the library has not looked into.
//
// Elements are values. A copy has a tree of its own, and shares the leaves' memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "einkorn/base/buffer.h"
#include "einkorn/base/tensor.h"

namespace einkorn {

class Element;

struct Bytes {
  Buffer buffer;
};

struct String {
  Buffer buffer;  // UTF-8.
};

// The keys of a dict, in order. Dicts of one form share them, so keep one and use it again.
using Keys = std::shared_ptr<const std::vector<std::string>>;
Keys make_keys(std::vector<std::string> names);
// The same keys under a reference count of their own, as Buffer::with_private_count gives.
inline Keys with_private_count(const Keys& keys) {
  return {std::make_shared<Keys>(keys), keys.get()};
}

struct Dict {
  const Element* find(std::string_view key) const;
  Element* find(std::string_view key);
  // Throws a MissingKeyError that lists the keys that exist.
  const Element& at(std::string_view key) const;
  Element& at(std::string_view key);

  Keys keys;
  std::vector<Element> values;
};

struct List {
  // A column is a batch of bytes or of strings, which Python sees as an array.
  enum class Kind : std::uint8_t { list, tuple, column };

  std::vector<Element> values;
  Kind kind = Kind::list;
};

// An object of the interpreter. The methods take the interpreter's lock, and leave it held
// (interpreter.h).
class Opaque {
 public:
  virtual ~Opaque();
  // Sets `native` to the same value as a native tree, if it would convert back unchanged. Parts
  // that would not stay opaque.
  virtual bool open(Element& native) const = 0;
  // Like open, and also takes look-alikes: any mapping as a dict, any array-like as a tensor, and
  // any byte buffer as bytes.
  virtual bool coerce(Element& native) const = 0;
  // An estimate of the memory that it holds.
  virtual std::size_t bytes() const = 0;
  virtual std::string type_name() const = 0;
};
using OpaquePtr = std::shared_ptr<const Opaque>;

class Element {
 public:
  // The empty alternative is Python's None: in a pipeline, an element that was filtered out.
  using Value = std::variant<std::monostate, bool, std::int64_t, double, Bytes, String, Tensor,
                             Dict, List, OpaquePtr>;

  Element() = default;
  // These are compiled once, in element.cc, since they would be much of every other file's code.
  Element(const Element& other);
  Element(Element&& other) noexcept;
  Element& operator=(const Element& other);
  Element& operator=(Element&& other) noexcept;
  ~Element();
  template <typename T>
    requires(!std::is_same_v<std::remove_cvref_t<T>, Element> &&
             !std::is_pointer_v<std::decay_t<T>>)
  Element(T&& value) : value_(std::forward<T>(value)) {}

  bool is_none() const { return value_.index() == 0; }
  // Null if it holds another type.
  template <typename T>
  T* get() {
    return std::get_if<T>(&value_);
  }
  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value_);
  }
  const Value& value() const { return value_; }

  // If it is opaque, replaces it by what Opaque::open or Opaque::coerce gives.
  void open();
  void coerce();

  // These coerce the element in place, and throw a WrongTypeError if it is something else.
  // Numbers and nested lists of numbers count as tensors, and strings as bytes.
  Dict& as_dict();
  Tensor& as_tensor();
  const Buffer& as_bytes();

  // The memory that the leaves hold.
  std::size_t bytes() const;
  // For messages: "a uint8 array of shape (28, 28)", "a dict with the keys ...".
  std::string describe() const;

 private:
  Value value_;
};

Element make_string(std::string_view text);

// "a", "b", "c": the first few, for a message.
std::string list_keys(const std::vector<std::string>& keys);

}  // namespace einkorn
