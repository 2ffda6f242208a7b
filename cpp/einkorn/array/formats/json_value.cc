#include "einkorn/array/formats/json_value.h"

#include <fmt/core.h>

#include "einkorn/array/core/memory_array.h"
#include "einkorn/base/lru_cache.h"
#include "einkorn/codec/digest.h"
#include "einkorn/json/pointer.h"
#include "einkorn/kvstore/metadata_edit.h"

namespace einkorn::arrays {
namespace {

// A program may open each member of one large document on its own.
SharedJson parse_once(const Object& object, const std::string& name) {
  auto& parsed = made_once([] { return new LruCache<std::string, Json>(std::size_t{4} << 20); });
  const Buffer text = read_document(object, name);
  const std::string digest = content_digest(text.view());
  SharedJson document = parsed.find(digest);
  if (document) return document;
  document = share_json(parse_stored_json(text, name));
  if (text.size() <= parsed.limit()) parsed.insert(digest, document, text.size());
  return document;
}

class PointerEdit final : public Edit {
 public:
  PointerEdit(std::string name, JsonPointer pointer, Json value) : name_(std::move(name)) {
    values_.emplace_back(std::move(pointer), std::move(value));
  }

  NewValue apply(const OldValue& old) const override {
    std::optional<Json> document;
    if (const ObjectPtr stored = values_[0].first.text().empty() ? nullptr : old()) {
      document = parse_stored_json(read_document(*stored, name_), name_);
    }
    try {
      for (const auto& [pointer, value] : values_) pointer.assign(document, value);
    } catch (const InvalidArgumentError& error) {
      throw InvalidArgumentError(fmt::format("cannot change {}: {}", name_, error.what()));
    }
    return NewValue({Buffer::copy_of(dump_json(document.value_or(nullptr)))});
  }

  bool absorb(const Edit& next) override {
    const auto* other = dynamic_cast<const PointerEdit*>(&next);
    if (other != nullptr)
      values_.insert(values_.end(), other->values_.begin(), other->values_.end());
    return other != nullptr;
  }

  std::shared_ptr<Edit> copy() const override { return std::make_shared<PointerEdit>(*this); }

 private:
  std::string name_;
  std::vector<std::pair<JsonPointer, Json>> values_;
};

class JsonDriver final : public Driver {
 public:
  JsonDriver(KvStore document, JsonPointer pointer)
      : document_(std::move(document)), pointer_(std::move(pointer)) {}

  const DataType& dtype() const override { return dtype_; }
  IndexDomain domain() const override { return {}; }

  Schema schema() const override {
    Schema schema;
    schema.set_domain({});
    schema.dtype = dtype_;
    return schema;
  }

  Json spec(SpecDetail /*detail*/) const override {
    Json json = {{"driver", "json"}, {"kvstore", document_.spec()}};
    if (!pointer_.text().empty()) json["json_pointer"] = pointer_.text();
    return json;
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const std::string name = document_.describe("");
    const SharedJson document = until_not_replaced([&] {
      const ObjectPtr stored = document_.open_value("", Content::data);
      if (!stored) throw NotFoundError(fmt::format("cannot read {}: it does not exist", name));
      return parse_once(*stored, name);
    });
    const Json* value = pointer_.find(*document);
    if (value == nullptr)
      throw NotFoundError(fmt::format("{} has nothing at {}", name, quote(pointer_.text(), 400)));
    array_in_memory(NdArray::from_json(dtype_, *value, 0), false)
        .driver->read(transform, out, task);
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    const NdArray element = NdArray::from_json(dtype_, nullptr, 0);
    array_in_memory(element, true).driver->write(transform, source).get();
    const auto store = [document = document_,
                        edit = std::make_shared<PointerEdit>(document_.describe(""), pointer_,
                                                             element.to_json())] {
      document.edit_value("", edit);
      return Done();
    };
    if (document_.transaction) return Future<Done>::run(store);
    const Claim claim = document_.claim("");
    return Future<Done>(OrderedChange({&claim, 1}).start([store](const FutureState&) {
      return std::any(store());
    }));
  }

  std::optional<KvStore> kvstore() const override { return document_; }
  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    parts.push_back({this, box, Part::Kind::stored});
  }
  TransactionPtr transaction() const override { return document_.transaction; }
  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    return std::make_shared<JsonDriver>(document_.with_transaction(transaction), pointer_);
  }

 private:
  KvStore document_;
  JsonPointer pointer_;
  DataType dtype_ = DataType::named("json");
};

}  // namespace

DriverPtr open_json_value(KvStore document, const std::string& pointer) {
  return std::make_shared<JsonDriver>(std::move(document), JsonPointer(pointer));
}

}  // namespace einkorn::arrays
