#include <algorithm>
#include <array>

#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {
namespace {

class Rename final : public Op {
 public:
  explicit Rename(std::vector<std::pair<std::string, std::string>> old_to_new) {
    for (auto& [old_name, new_name] : old_to_new) {
      names_->old_names.push_back(std::move(old_name));
      names_->new_names.push_back(std::move(new_name));
    }
    check_distinct(name(), names_->old_names);
    check_distinct(name(), names_->new_names);
  }

  std::string name() const override { return "Rename"; }

  void apply(Element& element, OpContext& /*context*/) const override {
    try {
      Dict& dict = element.as_dict();
      dict.keys = cached_keys(dict);
    } catch (const Error& error) {
      rethrow_from(name(), error);
    }
  }

  std::optional<Dict> parameters() const override {
    Dict mapping{make_keys(names_->old_names), {}};
    for (const std::string& key : names_->new_names) mapping.values.push_back(make_string(key));
    return make_dict({{"mapping", mapping}});
  }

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

}  // namespace

OpPtr rename(std::vector<std::pair<std::string, std::string>> old_to_new) {
  return std::make_shared<Rename>(std::move(old_to_new));
}

OpPtr load_rename(Parameters& parameters) {
  const auto mapping = parameters.get<Element>("mapping");
  const auto* dict = mapping.get<Dict>();
  if (dict == nullptr) parameters.refuse("mapping", "an object", mapping);
  std::vector<std::pair<std::string, std::string>> old_to_new;
  for (std::size_t i = 0; i < dict->values.size(); ++i) {
    const std::string& key = (*dict->keys)[i];
    old_to_new.emplace_back(key, parameters.convert<std::string>(key, dict->values[i]));
  }
  return rename(std::move(old_to_new));
}

}  // namespace einkorn::ops
