// Chunked N-dimensional arrays, in Zarr, N5 or Neuroglancer precomputed.
//
//   Array volume = Array::create("volume.zarr", {.dtype = DType::uint16, .shape = {4096, 4096}});
//   volume(Range{0, 64}, 7).write(1).get();
//   Tensor corner = volume(Range{0, 8}, Range{0, 8}).read().get();
//
// Arrays, groups, futures and transactions are handles: copies share one thing, and any thread may
// use it.
#pragma once

#include <functional>

#include "einkorn/base/error.h"
#include "einkorn/base/values.h"

namespace einkorn {

namespace arrays {
struct Array;
class Group;
}  // namespace arrays
class FutureState;
class Transaction;

// Work that goes on in the background. A write lands even if its future is dropped. If it fails
// and get() never throws its error, the process prints that as it ends, and exits with 1.
class WriteFuture {
 public:
  // Waits, and throws the work's error if it had one.
  void get() const;
  bool done() const;
  // False if the time passes first.
  bool wait_for(double seconds) const;
  // Runs on the thread that finishes the work, or here if it is done. It must not throw.
  void when_done(std::function<void()> callback) const;

 protected:
  friend struct ApiAccess;
  WriteFuture() = default;
  std::shared_ptr<FutureState> state_;
};

class ReadFuture : private WriteFuture {
 public:
  // Waits, and throws the read's error if it had one.
  Tensor get() const;
  // The same for an array of strings, or of JSON as its text. They are in C order.
  std::vector<std::string> get_strings() const;
  // Returns whether it came in time; `get` then throws a CancelledError.
  bool cancel() const;
  using WriteFuture::done;
  using WriteFuture::wait_for;
  using WriteFuture::when_done;

 private:
  friend struct ApiAccess;
  ReadFuture() = default;
};

// Holds the writes of the arrays that are bound to it, until its commit. If the last copy, and the
// last array in it, go before that, it is aborted.
class ArrayTransaction {
 public:
  struct Options {
    bool atomic = false;           // It refuses changes that could not all be made in one step.
    bool repeatable_read = false;  // Its commit fails if anything that it read has changed.
  };
  ArrayTransaction() : ArrayTransaction(Options()) {}
  explicit ArrayTransaction(const Options& options);

  // Calls `function` and commits, atomically. If what it read has changed, it is called again.
  static void run(const std::function<void(const ArrayTransaction&)>& function,
                  int max_attempts = 1000);

  WriteFuture commit() const;
  void abort() const;

 private:
  friend class Array;
  friend class ArrayGroup;
  explicit ArrayTransaction(std::shared_ptr<Transaction> held) : held_(std::move(held)) {}
  std::shared_ptr<Transaction> held_;
};

// Python's start:stop:step, by TensorStore's rules: it keeps its origin, and nothing is clipped.
struct Range {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

struct CreateOptions {
  DType dtype = {};
  std::vector<std::int64_t> shape;
  // Those that are left empty are chosen.
  std::vector<std::int64_t> chunks = {};
  std::vector<std::int64_t> shards = {};
  std::vector<std::string> labels = {};
  std::string format = "zarr3";  // Or "zarr", "n5" or "neuroglancer_precomputed".
  std::string codec = {};        // A CodecSpec as JSON: {"driver": "zarr3", "codecs": ["zstd"]}.
  bool delete_existing = false;
  // In place of `dtype`, one that no tensor has: "ustring", "string", "U5", "datetime64[ns]"...
  std::string dtype_name = {};
};

// A view of a stored array. Indexing gives another view, and reads nothing.
class Array {
 public:
  enum class Access : std::uint8_t { read, read_write };
  // A coordinate, a range, or a list of coordinates. Each list selects along its own dimension.
  using Term = std::variant<std::int64_t, Range, std::vector<std::int64_t>>;

  // `spec` is a path, a URL, or the JSON that einkorn.arrays.open takes. These two block.
  static Array open(const std::string& spec, Access access = Access::read_write);
  static Array create(const std::string& url, const CreateOptions& options);

  // That of its tensors: int64 for times, and uint8 for raw bytes. Throws for strings.
  DType dtype() const;
  // As in Python, for any array.
  std::string dtype_name() const;
  std::vector<std::int64_t> shape() const;
  std::vector<std::int64_t> origin() const;
  // The shape that is best written at once.
  std::vector<std::int64_t> chunks() const;
  // The JSON that opens this view again.
  std::string spec() const;

  // A term for each of the leading dimensions.
  Array index(const std::vector<Term>& terms) const;
  template <typename... Terms>
  Array operator()(const Terms&... terms) const {
    return index({Term(terms)...});
  }
  Array operator[](const Term& term) const { return index({term}); }
  // Along the dimension of this label.
  Array along(const std::string& label, const Term& term) const;
  Array transposed(const std::vector<std::size_t>& order) const;
  // With its origin at zero.
  Array translated() const;
  Array astype(DType dtype) const;
  Array with_transaction(const ArrayTransaction& transaction) const;

  // A tensor has at most 8 dimensions.
  ReadFuture read() const;
  // A tensor or a number, broadcast to the view and converted to its dtype. The future is done when
  // the data is stored, or held by the view's transaction. The tensor may be changed once this
  // returns.
  WriteFuture write(Element source) const;
  // For an array of strings or JSON: one for each element in C order, or one for them all.
  WriteFuture write_strings(const std::vector<std::string>& strings) const;
  // Copies a part at a time.
  WriteFuture write(const Array& source) const;

  // These block. Resizing deletes the chunks that end up wholly outside.
  Array resize(const std::vector<std::int64_t>& shape) const;
  // JSON objects. The second leaves the other attributes as they are.
  std::string attributes() const;
  void set_attributes(const std::string& json) const;

 private:
  friend struct ApiAccess;
  friend class ArrayGroup;
  explicit Array(arrays::Array view);
  std::shared_ptr<const arrays::Array> view_;
};

// A Zarr or N5 folder of arrays and other groups. Calls block. A name may be a path, such as "a/b".
class ArrayGroup {
 public:
  // `url` may be a path. `create` opens a group that is there already.
  static ArrayGroup open(const std::string& url);
  static ArrayGroup create(const std::string& url, const std::string& format = "zarr3");

  // The arrays and groups directly in this one, sorted.
  std::vector<std::string> members() const;
  bool has_array(const std::string& name) const;
  bool has_group(const std::string& name) const;

  Array open_array(const std::string& name, Array::Access access = Array::Access::read_write) const;
  ArrayGroup open_group(const std::string& name) const;
  // These make the groups on the way. The format is the group's, whatever the options say.
  Array create_array(const std::string& name, const CreateOptions& options) const;
  ArrayGroup create_group(const std::string& name) const;

  // As those of an array.
  std::string attributes() const;
  void set_attributes(const std::string& json) const;
  // Gathers the metadata of everything below into one document, which xarray reads.
  void consolidate() const;
  // What is opened through the result is in the transaction too.
  ArrayGroup with_transaction(const ArrayTransaction& transaction) const;

 private:
  explicit ArrayGroup(arrays::Group group);
  std::shared_ptr<const arrays::Group> group_;
};

}  // namespace einkorn
