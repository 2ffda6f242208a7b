// How a checkpoint is read, whatever its format. `restore`, `describe` and the command see only
// this.
//
// A format is one source file, which implements Reader and registers a function that opens one:
//
//   const RegisteredFormat my_format("mine", open_mine);
//
// What a reader lists never changes once it is open, and any thread may call it. Calls block. Hosts
// need not agree on what they read, or wait for each other.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "einkorn/array/data/nd_array.h"
#include "einkorn/json/json.h"
#include "einkorn/kvstore/kvstore.h"

namespace einkorn::checkpoint {

using arrays::Box;
using arrays::Index;
using arrays::Indices;
using arrays::KvStore;

// A box of an array that is stored as an array of its own.
struct PieceInfo {
  Indices origin;
  Indices shape;
  Indices chunk_shape;
  std::string path;
};

struct ArrayLeaf {
  std::string name;  // As messages name it.
  arrays::DataType dtype;
  Indices shape;
  Indices chunk_shape;  // The parts that are stored, and can be damaged, one by one. None is 0.
  std::string path;     // Where it is stored, for people to read.
  int owner = 0;        // The host whose copy it is, if that differs from host 0's.
  // If there are any, the path is empty and the chunks' shape is the first one's.
  std::vector<PieceInfo> pieces{};
};

// What a checkpoint holds. It is known without reading any array.
//
// In `tree`, null, a bool, an integer and a string stand for themselves. The other nodes are:
//
//   {"type": "dict", "keys": [...], "children": [...]}
//   {"type": "list", "children": [...]}
//   {"type": "array", "number": 0}       That of `arrays`.
//   {"type": "iterator", "number": 0}    Its state is under that number in each host's states.
//   {"type": "foreign", "why": "..."}    It cannot be restored, though the rest can.
//
// A container with "loose" matches any other by the text of its keys, and a null in it matches one
// with no leaves. The keys of a dict with "flat" match nested ones that are joined with dots.
//
// python/einkorn/_checkpoint/structure.py has the rarer ones, such as floats and classes.
// NOLINTNEXTLINE(bugprone-exception-escape): a Json's destructor may allocate.
struct Leaves {
  Json tree;
  std::vector<ArrayLeaf> arrays;
  int hosts = 1;                      // How many saved it.
  std::set<std::string> differing{};  // The leaves that are not the same on every host.
  Json own_values = Json::object();   // By leaf, the plain values that replace those of `tree`.
  Json metadata = Json::object();     // Strings, by name.
};

struct Region {
  std::size_t array;
  Box box;
};

class Reader;
using ReaderPtr = std::shared_ptr<const Reader>;

class Reader : public std::enable_shared_from_this<Reader> {
 public:
  explicit Reader(Leaves leaves) : leaves_(std::move(leaves)) {}
  virtual ~Reader() = default;

  const Leaves& leaves() const { return leaves_; }
  // The regions' elements, in C order.
  std::vector<arrays::NdArray> read_regions(const std::vector<Region>& regions) const;
  // The size of all the regions that have been read, for a show of progress.
  std::uint64_t bytes_read() const { return bytes_read_; }

  // A format that describes its arrays in several files may leave them, and its metadata, blank as
  // it opens. Call this before using either. The result knows at least these arrays.
  virtual ReaderPtr describing(const std::vector<std::size_t>& arrays) const;

  // A format with no iterators, and no values that differ between hosts, needs neither of these.
  // For each of these hosts, an object with the states of its iterators.
  virtual std::vector<Json> read_states(const std::vector<int>& hosts) const;
  // The checkpoint as that host saved it. Call it on the reader that was opened, which is host 0's.
  virtual ReaderPtr of_host(int host) const;

 private:
  // Each region lies within its array, and its result has been allocated. They come all at once so
  // that a stored part is read only once. Missing or damaged data is an error that names the leaf.
  virtual void fill(const std::vector<Region>& regions,
                    const std::vector<arrays::NdArray>& results) const = 0;

  Leaves leaves_;
  mutable std::atomic<std::uint64_t> bytes_read_{0};
};

// Recognises a place, whose path may be a file's, or a folder's with or without its "/". Returns
// null if it is not in this format, and throws a CorruptDataError if it is and cannot be read.
using OpenReader = ReaderPtr (*)(const KvStore& place);

// Make one only as the library loads.
struct RegisteredFormat {
  RegisteredFormat(std::string name, OpenReader open);
};

// The one that is saved by default. It is tried first, so other formats cost it no request.
inline constexpr std::string_view default_format = "zarr";
std::vector<std::string> format_names();

struct Found {
  std::string format;
  ReaderPtr reader;  // Null if no format recognises the place.
};
Found find_checkpoint(const KvStore& place);
// Whether one does, though the checkpoint may be damaged.
bool holds_checkpoint(const KvStore& place);

}  // namespace einkorn::checkpoint
