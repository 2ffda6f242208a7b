// The store whose values a Python object keeps, and the two drivers that open one: "python" for an
// object, and "fsspec" for a URL whose scheme no other store has. einkorn/_stores has the adapters.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bindings/arrays/arguments.h"
#include "bindings/errors.h"
#include "einkorn/base/entropy.h"
#include "einkorn/codec/digest.h"
#include "einkorn/kvstore/kvstore.h"
#include "einkorn/record/plane_store.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/waiting.h"

namespace einkorn::python {
namespace {

// What an adapter says of a value. It is absent if it has no size.
struct Answer {
  std::optional<std::uint64_t> size;
  std::string version;  // Empty if the store names none.
  std::optional<Buffer> bytes;
};

Answer answer_from(nb::handle reply) {
  if (reply.is_none()) return {};
  Answer answer{nb::cast<std::uint64_t>(reply[0]), nb::cast<std::string>(reply[1]), std::nullopt};
  if (const nb::object view = reply[2]; !view.is_none()) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(view.ptr(), &bytes, PyBUF_SIMPLE) != 0) throw nb::python_error();
    answer.bytes.emplace(share(view), bytes.buf, bytes.len);
    PyBuffer_Release(&bytes);
  }
  return answer;
}

// Starts a coroutine of the adapter's. `convert` makes its result into the future's.
template <typename Convert, typename MakeArguments>
auto ask(const SharedObject& adapter, const char* method, Convert convert,
         MakeArguments arguments) {
  Future<std::invoke_result_t<Convert, nb::handle>> future;
  const InterpreterPause as_it_was;
  in_python([&] {
    const auto finish = [future, convert](const nb::tuple& outcome) {
      try {
        if (!outcome[1].is_none()) std::rethrow_exception(from_exception(outcome[1]));
        future.state()->set_value(in_python([&] { return convert(outcome[0]); }));
      } catch (...) {
        future.state()->set_error(capture_error());
      }
      lock_interpreter();
    };
    nb::handle(adapter.get()).attr("start")(method, arguments(), nb::cpp_function(finish));
  });
  unlock_interpreter();
  return future;
}

// A store that names no versions has them made from the bytes. Of a large value that is read in
// ranges, that would cost too much.
class PythonObject final : public Object {
 public:
  PythonObject(SharedObject adapter, std::string key, Answer answer, bool is_named)
      : adapter_(std::move(adapter)), key_(std::move(key)), answer_(std::move(answer)) {
    if (answer_.bytes) whole_.state()->set_value(*answer_.bytes);
    if (is_named) generation_ = "v" + (answer_.version.empty() ? random_name() : answer_.version);
  }

  std::uint64_t size() const override { return answer_.size.value_or(0); }

  Generation generation() const override {
    if (!generation_.empty()) return generation_;
    if (!whole_.state()->done()) whole_.state()->set_value(read(0, size()));
    return content_digest(whole_.get().view());
  }

  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size() || out.empty()) return 0;
    const Buffer bytes = read(offset, std::min<std::uint64_t>(out.size(), size() - offset));
    std::copy_n(bytes.data(), bytes.size(), out.data());
    return bytes.size();
  }

  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    return has(offset, count) ? await(start_read(offset, count)) : Object::read(offset, count);
  }

  Future<Buffer> start_read(std::uint64_t offset, std::uint64_t count) const override {
    if (!has(offset, count)) return Object::start_read(offset, count);
    if (whole_.state()->done())
      return Future<Buffer>::run([&] { return whole_.get().slice(offset, count); });
    const auto take = [key = key_, count](nb::handle reply) {
      const std::optional<Buffer> bytes = answer_from(reply).bytes;
      if (bytes && bytes->size() == count) return *bytes;
      throw VersionGoneError(
          fmt::format("{} was replaced or removed while it was being read", key));
    };
    return ask(adapter_, "get", take, [&] {
      return nb::make_tuple(text_from(key_), nb::make_tuple(offset, offset + count),
                            answer_.version);
    });
  }

 private:
  bool has(std::uint64_t offset, std::uint64_t count) const {
    return count > 0 && offset <= size() && count <= size() - offset;
  }

  SharedObject adapter_;
  std::string key_;
  Answer answer_;
  Generation generation_;
  Future<Buffer> whole_;
};

class PythonStore final : public Store {
 public:
  // Needs the GIL. Messages put `name` before a key.
  PythonStore(nb::handle adapter, std::string name)
      : adapter_(share(adapter)),
        name_(std::move(name)),
        location_(nb::cast<nb::bytes>(adapter.attr("locate")()).c_str()),
        is_read_only_(nb::cast<bool>(adapter.attr("read_only"))),
        is_conditional_(nb::cast<bool>(adapter.attr("is_conditional"))),
        has_one_writer_(nb::cast<bool>(adapter.attr("single_writer"))) {}

  nb::handle adapter() const { return adapter_.get(); }

  std::string describe(std::string_view key) const override {
    return fmt::format("{}/{}", name_, relative(key));
  }
  std::string location(std::string_view key) const override {
    return location_.empty() ? describe(key) : location_ + std::string(relative(key));
  }
  bool is_remote() const override { return true; }
  bool is_read_only() const override { return is_read_only_; }
  int write_concurrency() const override { return 32; }
  bool removes_conditionally() const override { return has_one_writer_; }

  void require_conditions(const std::string& key, bool /*has_value*/) const override {
    if (is_read_only_) refuse_change(key);
    if (is_conditional_ || has_one_writer_) return;
    throw UnsupportedError(fmt::format(
        "cannot change part of {}: its store has no conditional writes, so another writer's change "
        "could be lost. If nobody else writes to it, open it with "
        "KvStore.from_python(store, single_writer=True)",
        describe(key)));
  }

  ObjectPtr open(const std::string& key) const override {
    return await(look_up(key, Fetch::if_small, false));
  }

  Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const override {
    const bool is_whole = hint.part == ReadHint::Part::whole;
    if (is_whole && hint.expected_size < hint.size) return look_up(key, Fetch::whole, false);
    return look_up(key, hint.size == 0 ? Fetch::nothing : Fetch::if_small, !is_whole);
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    const std::string wanted = checked(prefix);
    const auto names = [](nb::handle reply) {
      std::vector<std::string> found;
      for (const nb::bytes& name : nb::cast<std::vector<nb::bytes>>(reply))
        found.emplace_back(name.c_str(), name.size());
      std::ranges::sort(found);
      return found;
    };
    std::vector<std::string> keys = await(ask(adapter_, "listing", names, [&] {
      return nb::make_tuple(text_from(wanted), listing == Listing::deep);
    }));
    for (std::string& key : keys) key.insert(0, prefix, 0, prefix.size() - wanted.size());
    return keys;
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    if (is_read_only_) refuse_change(key);
    std::string bytes;
    for (const Buffer& part : parts) bytes += part.view();
    const InterpreterPause pause;
    std::unique_lock lock(mutex_for(key), std::defer_lock);
    std::optional<std::string> expected;
    if (!is_conditional_) {
      lock.lock();
      if (!holds(key, options)) return std::nullopt;
    } else if (options.if_equal) {
      expected = options.if_equal->substr(options.if_equal->empty() ? 0 : 1);
    }
    const Answer answer = await(ask(adapter_, "put", answer_from, [&] {
      return nb::make_tuple(text_from(checked(key)), nb::bytes(bytes.data(), bytes.size()),
                            expected);
    }));
    if (!answer.size) return std::nullopt;
    return is_conditional_ ? "v" + answer.version : content_digest(bytes);
  }

  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    if (is_read_only_) refuse_change(key);
    const InterpreterPause pause;
    const std::lock_guard lock(mutex_for(key));
    if (!holds(key, options)) return std::nullopt;
    await(ask(adapter_, "delete", answer_from,
              [&] { return nb::make_tuple(text_from(checked(key))); }));
    return Generation();
  }

 private:
  enum class Fetch : std::uint8_t { nothing, if_small, whole };

  // The path of a URL begins with "/".
  static std::string_view relative(std::string_view key) {
    return key.substr(key.starts_with('/') ? 1 : 0);
  }

  static std::string checked(std::string_view key) {
    if (std::ranges::count(network::split(key, '/'), "..") > 0) {
      throw InvalidArgumentError(fmt::format("{} is not a valid key", quote(key, 400)));
    }
    return std::string(relative(key));
  }

  // Where the store cannot check a condition, the threads of this process take turns.
  std::mutex& mutex_for(const std::string& key) const {
    static PerProcess<std::array<std::mutex, 1024>> mutexes;
    return mutexes.get()[std::hash<std::string>()(describe(key)) % mutexes.get().size()];
  }

  bool holds(const std::string& key, const WriteOptions& options) const {
    if (!options.if_equal) return true;
    const bool is_named = options.if_equal->empty() || options.if_equal->starts_with('v');
    return options.if_equal ==
           generation_of(
               await(look_up(key, is_named ? Fetch::nothing : Fetch::whole, is_named)).get());
  }

  Future<ObjectPtr> look_up(const std::string& key, Fetch fetch, bool is_ranged) const {
    const std::string name = checked(key);
    if (name.empty() || name.ends_with('/')) return Future<ObjectPtr>::run([] { return nullptr; });
    const auto make = [adapter = adapter_, name, is_ranged,
                       is_named = is_conditional_](nb::handle reply) -> ObjectPtr {
      const Answer answer = answer_from(reply);
      if (!answer.size) return nullptr;
      return std::make_shared<PythonObject>(adapter, name, answer,
                                            is_named || (is_ranged && !answer.bytes));
    };
    return ask(adapter_, "open", make, [&] {
      return nb::make_tuple(text_from(name), fetch == Fetch::whole, fetch == Fetch::if_small);
    });
  }

  SharedObject adapter_;
  std::string name_;
  std::string location_;  // Empty if it is not known.
  bool is_read_only_;
  bool is_conditional_;
  bool has_one_writer_;
};

constexpr const char* python_store_resource = "python_store";

const StoreRegistration python_registration({
    .driver = "python",
    .schemes = {},
    .resources = {{.name = python_store_resource, .is_shown = false}},
    .open = [](const StoreArguments& given) -> StorePtr {
      if (StorePtr store = given.context.shared<Store>(python_store_resource)) return store;
      throw InvalidArgumentError("a store that is written in Python cannot be opened from JSON");
    },
});

const StoreRegistration fsspec_registration({
    .driver = "fsspec",
    .schemes = {"*"},
    .url_form = UrlForm::server,
    .members = {"base_url"},
    .open = [](const StoreArguments& given) -> StorePtr {
      const std::string url = as_string(member(given.spec, "base_url"), "base_url");
      const InterpreterPause as_it_was;
      StorePtr store = in_python([&] {
        const nb::object open = import_from("einkorn._stores", "adapter_for_url");
        return std::make_shared<PythonStore>(open(text_from(network::reveal(url))), url);
      });
      unlock_interpreter();
      return store;
    },
});

Context::Resource resource_of(StorePtr store) {
  return {share_json(Json::object()), std::move(store)};
}

const Bindings python_store_bindings(Layer::array, [](nb::module_& module) {
  module.def("python_store", [](nb::handle adapter) {
    return resource_of(
        std::make_shared<PythonStore>(adapter, nb::cast<std::string>(adapter.attr("name"))));
  });
  module.def("store_schemes", [] {
    std::vector<std::string> schemes;
    for (const StoreDefinition& store : store_definitions()) {
      for (const std::string& scheme : store.schemes) {
        if (store.url_form != UrlForm::adapter && scheme != "*") schemes.push_back(scheme + "://");
      }
    }
    return schemes;
  });
  module.def("adapter_of", [](const Context::Resource& resource) {
    const auto* store = dynamic_cast<PythonStore*>(static_cast<Store*>(resource.shared.get()));
    return nb::borrow<nb::any>(store != nullptr ? store->adapter() : nb::handle(Py_None));
  });
  module.def(
      "plane_store", [](const arrays::KvStore& file, std::vector<std::uint64_t> offsets,
                        std::uint64_t plane_bytes, std::uint64_t band_bytes, arrays::Indices grid) {
        return resource_of(without_gil([&] {
          return make_plane_store({file.store, file.path},
                                  {std::move(offsets), plane_bytes, band_bytes, std::move(grid)});
        }));
      });
});

}  // namespace
}  // namespace einkorn::python
