// Contexts, key-value stores, groups, and the JSON of specs and schemas. The calls block.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/context.h"
#include "bindings/arrays/transaction.h"
#include "einkorn/array/open/group.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn::python {
namespace {

using namespace arrays;

constexpr std::uint64_t most_quick_bytes = 64 << 10;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_from(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// Where a few small reads are over sooner than another thread could take them up.
bool is_on_local_disk(const Json& spec, const std::string& path) {
  if (spec.contains("base"))
    return is_on_local_disk(spec["base"], string_member(spec["base"], "path", ""));
  if (member(spec, "driver") != "file") return false;
  thread_local std::pair<std::string, bool> last;
  if (const std::string folder = folder_of(absolute_path(path)); last.first != folder) {
    last = {folder, !file_calls().is_on_network(existing_folder(folder))};
  }
  return last.second;
}

// A remote store sends the bytes along with its first answer.
ObjectPtr open_range(const KvStore& kvstore, const std::string& key, const Generation& unless,
                     Index start, std::optional<Index> stop) {
  if (!kvstore.store->is_remote() || kvstore.transaction) {
    return kvstore.open_value(key, Content::data);
  }
  const auto offset = static_cast<std::uint64_t>(start);
  ReadHint hint{ReadHint::Part::range, 16 << 20, offset, 0, unless};
  if (start < 0) hint = {ReadHint::Part::end, -offset, 0, 0, unless};
  if (start == 0 && !stop) hint = {ReadHint::Part::whole, 32 << 20, 0, 0, unless};
  if (start >= 0 && stop) hint.size = std::min<Index>(std::max(*stop, start) - start, 16 << 20);
  return await(kvstore.store->start_open(kvstore.full_key(key), hint));
}

// The generation, and the value unless there is none or its generation is `if_not_equal`.
std::pair<nb::bytes, std::optional<nb::bytes>> read_version(
    const KvStore& kvstore, const nb::bytes& key, const std::optional<nb::bytes>& if_not_equal,
    std::optional<Index> start, std::optional<Index> stop) {
  const std::string name = text_of(key);
  const Generation unless = if_not_equal ? text_of(*if_not_equal) : Generation();
  const ObjectPtr object =
      without_gil([&] { return open_range(kvstore, name, unless, start.value_or(0), stop); });
  const Generation generation = without_gil([&] { return generation_of(object.get()); });
  if (!object || (if_not_equal && unless == generation))
    return {bytes_from(generation), std::nullopt};
  const auto size = static_cast<Index>(object->size());
  const Index begin = start.value_or(0) < 0 ? size + start.value_or(0) : start.value_or(0);
  const Index end = stop.value_or(size);
  if (begin < 0 || end < begin || end > size) {
    throw OutOfRangeError("the byte range is not within the " + std::to_string(size) +
                          " bytes of " + kvstore.describe(name));
  }
  return {bytes_from(generation),
          bytes_from(without_gil([&] { return object->read(begin, end - begin); }).view())};
}

std::pair<nb::bytes, std::optional<nb::bytes>> read_value(
    const KvStore& kvstore, const nb::bytes& key, const std::optional<nb::bytes>& if_not_equal,
    std::optional<Index> start, std::optional<Index> stop) {
  return until_not_replaced([&] { return read_version(kvstore, key, if_not_equal, start, stop); });
}

// The value and the generation. None if the read would take
// longer than it does to hand it to another thread.
nb::object read_if_quick(const KvStore& kvstore, const std::string& key) {
  const Store& store = *kvstore.store;
  if (store.is_remote() || kvstore.transaction) return nb::none();
  std::optional<Buffer> value;
  const ObjectPtr object = in_library([&] {
    if (store.may_block()) unlock_interpreter();
    const bool is_quick = !store.may_block() || is_on_local_disk(kvstore.place->spec, kvstore.path);
    ObjectPtr found = is_quick ? kvstore.open_value(key, Content::data) : nullptr;
    if (is_quick && !found) value.emplace();
    if (found && found->size() <= most_quick_bytes) value = found->read(0, found->size());
    return found;
  });
  if (!value) return nb::none();
  return nb::make_tuple(bytes_from(value->view()), bytes_from(generation_of(object.get())));
}

std::optional<nb::bytes> write_value(const KvStore& kvstore, const nb::bytes& key,
                                     const std::optional<nb::bytes>& value,
                                     const std::optional<nb::bytes>& if_equal) {
  const std::string name = text_of(key);
  const auto expected = if_equal ? std::optional(text_of(*if_equal)) : std::nullopt;
  std::optional<Buffer> data;
  if (value) data.emplace(share(*value), value->c_str(), value->size());
  const auto generation = without_gil([&] {
    if (!expected.value_or("").empty())
      kvstore.store->require_conditions(kvstore.full_key(name), true);
    return kvstore.write_value(name, data, expected);
  });
  return generation ? std::optional(bytes_from(*generation)) : std::nullopt;
}

// The bytes of a `bytes` or of a `str` that is Unicode, which last as long as it does.
std::optional<std::string_view> plain_text(nb::handle object) {
  if (PyBytes_Check(object.ptr())) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return std::string_view(bytes.c_str(), bytes.size());
  }
  std::string_view text;
  return nb::try_cast(object, text) ? std::optional(text) : std::nullopt;
}

// The generation. Nothing, with nothing written, unless the value is small and the store in memory.
// An error belongs in a future, so the caller then writes again in the usual way.
std::optional<nb::bytes> write_if_quick(const KvStore& kvstore, nb::handle key, nb::handle value) {
  if (kvstore.store->may_block() || kvstore.transaction) return std::nullopt;
  const auto name = plain_text(key);
  const auto bytes = plain_text(value);
  if (!name || !bytes || bytes->size() > most_quick_bytes) return std::nullopt;
  const auto generation = without_gil([&]() -> std::optional<Generation> {
    try {
      return kvstore.write_value(*name, Buffer::copy_of(*bytes), {});
    } catch (const Error&) {
      return std::nullopt;
    }
  });
  return generation ? std::optional(bytes_from(*generation)) : std::nullopt;
}

void bind_kvstore(nb::module_& module) {
  using Self = const KvStore&;
  nb::class_<KvStore>(module, "KvStore")
      .def_static(
          "open",
          [](nb::handle spec, const std::optional<ContextHandle>& context) {
            return KvStore::open(to_json(spec), context_of(context));
          },
          nb::arg("spec"), nb::arg("context").none())
      .def("spec", [](Self self) { return from_json(self.spec()); })
      .def("context", [](Self self) { return ContextHandle{self.context}; })
      .def("working_folder", [](Self self) { return bytes_from(self.place->working_folder); })
      .def("describe", [](Self self) { return bytes_from(self.describe("")); })
      .def("location",
           [](Self self) { return bytes_from(without_gil([&] { return self.location(); })); })
      .def("is_atomic",
           [](Self self) {
             const auto* store = dynamic_cast<const AtomicStore*>(self.store.get());
             return store != nullptr && store->is_atomic();
           })
      .def("is_local", [](Self self) { return self.store->is_local(); })
      .def("require_conditions",
           [](Self self, const nb::bytes& key) {
             without_gil([&, name = text_of(key)] {
               self.store->require_conditions(self.full_key(name), true);
             });
           })
      .def("size",
           [](Self self) {
             const ObjectPtr value = without_gil([&] { return self.open_value(""); });
             return value ? std::optional(value->size()) : std::nullopt;
           })
      .def("members",
           [](Self self) {
             std::vector<nb::bytes> names;
             for (const std::string& name :
                  without_gil([&] { return self.list_prefix("", Listing::shallow); })) {
               names.push_back(bytes_from(name));
             }
             return names;
           })
      .def("may_block", [](Self self) { return self.store->may_block(); })
      .def("transaction", [](Self self) { return optional_transaction(self.transaction); })
      .def(
          "with_transaction",
          [](Self self, const OptionalTransaction& transaction) {
            check_rebinding(self.transaction);
            return self.with_transaction(transaction.value_or(nullptr));
          },
          nb::arg("transaction").none())
      .def(
          "claim",
          [](Self self, const std::optional<nb::bytes>& key, bool only_reads) {
            Claim claim = key ? self.claim(text_of(*key)) : self.claim(std::nullopt);
            claim.only_reads = only_reads;
            return claim;
          },
          nb::arg("key").none(), nb::arg("only_reads") = false)
      .def("copy_range",
           [](Self self, Self target, const nb::bytes& begin, const nb::bytes& end) {
             without_gil([&, from = text_of(begin), to = text_of(end)] {
               self.copy_range(target, from, to);
             });
           })
      .def("read", read_value, nb::arg("key"), nb::arg("if_not_equal").none(),
           nb::arg("start").none(), nb::arg("stop").none())
      .def("read_if_quick",
           [](Self self, const std::string& key) {
             return nb::borrow<nb::any>(read_if_quick(self, key));
           })
      .def("read_if_quick",
           [](Self self, const nb::bytes& key) {
             return nb::borrow<nb::any>(read_if_quick(self, text_of(key)));
           })
      .def("write_if_quick", write_if_quick, nb::arg("key").none(), nb::arg("value").none())
      .def("write", write_value, nb::arg("key"), nb::arg("value").none(),
           nb::arg("if_equal").none())
      .def("list",
           [](Self self, const nb::bytes& begin, const nb::bytes& end) {
             std::vector<nb::bytes> keys;
             for (const std::string& key :
                  without_gil([&, from = text_of(begin), to = text_of(end)] {
                    return self.list(from, to);
                  })) {
               keys.push_back(bytes_from(key));
             }
             return keys;
           })
      .def("delete_range", [](Self self, const nb::bytes& begin, const nb::bytes& end) {
        without_gil([&, from = text_of(begin), to = text_of(end)] { self.delete_range(from, to); });
      });
  module.def("normalize_kvstore_spec",
             [](nb::handle spec) { return from_json(normalize_kvstore_spec(to_json(spec))); });
  module.def("kvstore_spec_with_defaults",
             [](nb::handle spec) { return from_json(kvstore_spec_with_defaults(to_json(spec))); });
  module.def(
      "is_on_local_disk",
      [](nb::handle given) {
        return without_gil([spec = to_json(given)] {
          return is_on_local_disk(spec, string_member(spec, "path", ""));
        });
      },
      nb::arg("spec").none());
  module.def("kvstore_url", [](nb::handle spec) { return kvstore_url(to_json(spec)); });
  module.def("join_path", [](const std::string& path, const std::string& more) {
    return join_path(path, more);
  });
}

void bind_group(nb::module_& module) {
  using Self = const Group&;
  nb::class_<Group>(module, "Group")
      .def_static("open",
                  [](const KvStore& folder, const std::string& driver, bool create) {
                    return without_gil([&] { return Group::open(folder, driver, create); });
                  })
      .def("folder", [](Self self) { return self.folder(); })
      .def("driver", [](Self self) { return self.driver(); })
      .def(
          "with_transaction",
          [](Self self, const OptionalTransaction& transaction) {
            check_rebinding(self.folder().transaction);
            return self.with_transaction(transaction.value_or(nullptr));
          },
          nb::arg("transaction").none())
      .def("has_array",
           [](Self self, const std::string& name) {
             return without_gil([&] { return self.kind_of(name) == NodeKind::array; });
           })
      .def("has_group",
           [](Self self, const std::string& name) {
             return without_gil([&] { return self.kind_of(name) == NodeKind::group; });
           })
      .def("members", [](Self self) { return without_gil([&] { return self.members(); }); })
      .def("open_group",
           [](Self self, const std::string& name, bool create) {
             return without_gil([&] { return self.open_group(name, create); });
           })
      .def(
          "open_array",
          [](Self self, const std::string& name, nb::handle spec, std::optional<bool> read,
             std::optional<bool> write) {
            return without_gil(
                [&, json = to_json(spec)] { return self.open_array(name, json, {read, write}); });
          },
          nb::arg("name"), nb::arg("spec"), nb::arg("read").none(), nb::arg("write").none())
      .def("attributes",
           [](Self self) { return from_json(without_gil([&] { return self.attributes(); })); })
      .def("change_attributes",
           [](Self self, nb::handle set, const std::vector<std::string>& removed) {
             without_gil([&, values = to_json(set)] { self.change_attributes(values, removed); });
           })
      .def("consolidate", [](Self self) { without_gil([&] { self.consolidate(); }); });
}

void bind_specs(nb::module_& module) {
  module.def("update_spec", [](nb::handle spec, nb::handle options) {
    return from_json(update_spec(to_json(spec), to_json(options)));
  });
  module.def("normalize_spec",
             [](nb::handle spec) { return from_json(normalize_spec(to_json(spec))); });
  module.def("spec_schema",
             [](nb::handle spec) { return from_json(spec_schema(to_json(spec)).to_json()); });
  module.def("spec_transform", [](nb::handle spec) { return spec_transform(to_json(spec)); });
  module.def("spec_with_defaults",
             [](nb::handle spec) { return from_json(spec_with_defaults(to_json(spec))); });
  module.def("spec_url", [](nb::handle spec) { return spec_url(to_json(spec)); });
  module.def("merge_schemas", [](nb::handle a, nb::handle b) {
    Schema schema = Schema::from_json(to_json(a));
    schema.merge(Schema::from_json(to_json(b)));
    return from_json(schema.to_json());
  });
  module.def("transform_schema", [](nb::handle schema, const IndexTransform& transform) {
    return from_json(Schema::from_json(to_json(schema)).through(transform).to_json());
  });
  module.def("merge_layouts", [](nb::handle a, nb::handle b) {
    ChunkLayout layout = ChunkLayout::from_json(to_json(a));
    layout.merge(ChunkLayout::from_json(to_json(b)));
    return std::pair(from_json(layout.to_json()), layout.rank);
  });
  module.def("parse_unit", [](nb::handle json) {
    const Unit unit = Unit::from_json(to_json(json));
    return std::tuple(unit.multiplier, unit.base, unit.text());
  });
  module.def("check_dtype_name", [](const std::string& name) { DataType::named(name); });
}

const Bindings array_store_bindings(Layer::store, [](nb::module_& module) {
  using Resource = Context::Resource;
  nb::class_<Resource>(module, "Resource")
      .def_static("make", [](const std::string& name,
                             nb::handle options) { return Resource::make(name, to_json(options)); })
      .def("options", [](const Resource& self) { return from_json(*self.options); })
      .def("is_shared", [](const Resource& self) { return self.shared != nullptr; })
      .def("identity", [](const Resource& self) {
        return reinterpret_cast<std::uintptr_t>(self.options.get());
      });
  nb::class_<ContextHandle>(module, "Context")
      .def_static(
          "make",
          [](nb::handle spec, const std::optional<ContextHandle>& parent) {
            return ContextHandle{std::make_shared<Context>(to_json(spec), context_of(parent))};
          },
          nb::arg("spec"), nb::arg("parent").none())
      .def_static("of",
                  [](Context::Resources resources) {
                    return ContextHandle{std::make_shared<Context>(std::move(resources))};
                  })
      .def("find", [](const ContextHandle& self,
                      const std::string& name) { return self.context->find(name); })
      .def("resources", [](const ContextHandle& self) { return self.context->resources(); })
      .def("distinct_resources",
           [](const ContextHandle& self) { return self.context->distinct_resources(); })
      .def("describe",
           [](const ContextHandle& self) { return from_json(self.context->describe()); });
  bind_kvstore(module);
  bind_group(module);
  bind_specs(module);
});

}  // namespace
}  // namespace einkorn::python
