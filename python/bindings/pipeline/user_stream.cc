#include "bindings/pipeline/user_stream.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/pipeline/error_extent.h"
#include "bindings/pipeline/generators.h"
#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

thread_local const StreamContext* innermost_context = nullptr;

template <typename Work>
auto in_context(const StreamContext& context, Work work) {
  struct Scope {
    ~Scope() { innermost_context = outer; }
    const StreamContext* outer;
  } const scope{std::exchange(innermost_context, &context)};
  return in_python(work);
}

// A Python object that the context's owner keeps.
class Kept {
 public:
  Kept(nb::handle object, const StreamContext& context)
      : keeper_(context.interpreter_owner), object_(object) {
    call_method(keeper(), "add", {object.ptr()});
  }

  nb::object get() const { return object_.get(); }
  void let_go() const { call_method(keeper(), "discard", {get().ptr()}); }

 private:
  nb::object keeper() const {
    nb::object keeper = call(to_python(keeper_), {});
    if (keeper.is_none()) throw CancelledError("the iterator is gone");
    return keeper;
  }

  Element keeper_;
  Reference object_;
};

// Whether a native tree shares nothing that Python could change later.
bool is_frozen(const Element& tree) {
  if (const auto* dict = tree.get<Dict>()) return std::ranges::all_of(dict->values, is_frozen);
  if (const auto* list = tree.get<List>()) return std::ranges::all_of(list->values, is_frozen);
  const auto* tensor = tree.get<Tensor>();
  return tree.get<OpaquePtr>() == nullptr && (tensor == nullptr || tensor->shape.rank() == 0);
}

class PythonStream final : public Stream {
 public:
  PythonStream(nb::handle stream, const StreamContext& context)
      : kept_(stream, context),
        iterator_(stream, "iterator"),
        get_state_(stream, "get_state"),
        context_(context),
        name_(nb::cast<std::string>(stream.attr("name"))),
        gives_records_(nb::cast<bool>(stream.attr("gives_records"))),
        is_timed_(nb::cast<bool>(stream.attr("is_timed"))) {}

  bool next(Item& item) override {
    context_.closed->throw_if_set();
    const RunContext run_context{&counted_};
    lock_interpreter();
    const double start = run_context.start_timing() - seconds_in_inner_iterators;
    try {
      if (!in_context(context_, [&] { return read(item); })) return false;
    } catch (...) {
      const std::exception_ptr error = capture_error();
      const ErrorExtent extent = in_python([&] { return extent_of(error); });
      if (extent == ErrorExtent::nothing) throw;
      item.index = count_;
      item.extent = extent;
      run_context.fail(item, error, name_);
    }
    ++count_;
    if (!is_timed_) return true;
    run_context.record(name_, Needs::interpreter, start + seconds_in_inner_iterators, {&item, 1},
                       item.error ? 1 : 0);
    context_.statistics->absorb(counted_);
    return true;
  }

  State state() override {
    if (last_state_) return *last_state_;
    return in_context(context_, [&] {
      const nb::object state = call(get_state_.get(), {});
      State native = to_native(state);
      if (is_frozen(native)) return native;
      return to_native(call_method(kept_.get(), "copy_state", {state.ptr()}));
    });
  }

  void restore(const State& state) override {
    in_context(context_, [&] { call_method(kept_.get(), "set_state", {to_python(state).ptr()}); });
  }

  void start() override {
    in_context(context_, [&] { call_method(kept_.get(), "start"); });
  }

  void close() override {
    last_state_ = state();
    in_context(context_, [&] {
      call_method(kept_.get(), "close");
      kept_.let_go();
    });
  }

 private:
  // No Python code may come between the iterator and the item: a signal handler would run there.
  // The default spares a C++ exception at the end.
  bool read(Item& item) const {
    const nb::object element =
        call(builtin_next_.get(), {iterator_.get().ptr(), Py_NotImplemented});
    if (element.is(Py_NotImplemented)) return false;
    item.value = wrap(gives_records_ ? element.attr("data") : element);
    if (gives_records_) item.metadata = metadata_from_python(element.attr("metadata"));
    return true;
  }

  Kept kept_;
  SharedObject builtin_next_ = share(import_from("builtins", "next"));
  Reference iterator_;
  Reference get_state_;
  StreamContext context_;
  std::string name_;
  bool gives_records_;
  bool is_timed_;
  LocalStatistics counted_;
  std::int64_t count_ = 0;
  std::optional<State> last_state_;  // Once it is closed.
};

class KeepingStream final : public ChainedStream {
 public:
  KeepingStream(StreamPtr parent, Kept kept)
      : ChainedStream(std::move(parent)), kept_(std::move(kept)) {}

  bool next(Item& item) override {
    const bool more = parent_->next(item);
    // The source may be gone by the time that a later stage fails.
    item.origin = {};
    return more;
  }
  State state() override { return parent_->state(); }
  void restore(const State& state) override { parent_->restore(state); }

  void close() override {
    parent_->close();
    in_python([&] { kept_.let_go(); });
  }

 private:
  Kept kept_;
};

}  // namespace

thread_local double seconds_in_inner_iterators = 0;

const StreamContext* enclosing_context() { return innermost_context; }

StreamPtr open_user_stream(nb::handle open, const StreamContext& context) {
  return in_context(context,
                    [&] { return std::make_unique<PythonStream>(call(open, {}), context); });
}

StreamPtr keep_while_open(StreamPtr stream, nb::handle object, const StreamContext& context) {
  return std::make_unique<KeepingStream>(std::move(stream), Kept(object, context));
}

void refuse_missing_states(const State& state) {
  if (const auto* dict = state.get<Dict>())
    std::ranges::for_each(dict->values, refuse_missing_states);
  if (const auto* list = state.get<List>())
    std::ranges::for_each(list->values, refuse_missing_states);
  if (state.get<OpaquePtr>() == nullptr) return;
  call(import_from("einkorn._engine.user_stream", "refuse_if_missing"), {to_python(state).ptr()});
}

}  // namespace einkorn::python
