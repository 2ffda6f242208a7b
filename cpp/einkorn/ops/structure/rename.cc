#include <algorithm>
#include <array>

#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {
namespace {

class Rename final : public DefinedOp {
 public:
  explicit Rename(Parameters& given) : DefinedOp(given) {
    const Dict& mapping = *given.values().at("mapping").get<Dict>();
    for (std::size_t i = 0; i < mapping.values.size(); ++i) {
      names_->old_names.push_back((*mapping.keys)[i]);
      names_->new_names.push_back(given.convert<std::string>("mapping", mapping.values[i]));
    }
    check_distinct(name(), names_->old_names);
    check_distinct(name(), names_->new_names);
  }

  void apply(Element& element, OpContext& /*context*/) const override {
    try {
      Dict& dict = element.as_dict();
      dict.keys = cached_keys(dict);
    } catch (const Error& error) {
      rethrow_from(name(), error);
    }
  }

  bool takes_batches() const override { return true; }

 private:
  struct Names {
    KeyList old_names;
    KeyList new_names;
  };

  // Dicts of one form share their keys, and so should the results.
  Keys cached_keys(const Dict& dict) const {
    struct Renaming {
      std::shared_ptr<const Names> names;
      Keys before;
      Keys after;
    };
    thread_local std::array<Renaming, 4> recent;
    for (const Renaming& known : recent) {
      if (known.names == names_ && known.before == dict.keys) return known.after;
    }
    Renaming renaming{names_, dict.keys, renamed_keys(dict)};
    std::shift_right(recent.begin(), recent.end(), 1);
    recent[0] = std::move(renaming);
    return recent[0].after;
  }

  Keys renamed_keys(const Dict& dict) const {
    KeyList keys = dict.keys ? *dict.keys : KeyList();
    for (std::size_t i = 0; i < names_->old_names.size(); ++i) {
      keys[&dict.at(names_->old_names[i]) - dict.values.data()] = names_->new_names[i];
    }
    for (const std::string& key : names_->new_names) {
      if (std::ranges::count(keys, key) > 1) {
        throw InvalidArgumentError("the key " + quote(key) + " exists already");
      }
    }
    return make_keys(std::move(keys));
  }

  std::shared_ptr<Names> names_ = std::make_shared<Names>();
};

const Registered rename = define_op<Rename>("Rename", {dict_of(text("mapping"))}, R"doc(
Renames keys, all at once, by a dict from old names to new ones.

>>> from einkorn import ops
>>> ops.Rename({"img": "image"}).map({"img": 1, "label": 2})
{'image': 1, 'label': 2}
)doc");

}  // namespace
}  // namespace einkorn::ops
