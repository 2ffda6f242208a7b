#include <fmt/core.h>

#include <algorithm>

#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

class Views final : public DefinedOp {
 public:
  explicit Views(Parameters& given)
      : DefinedOp(given),
        members_(ops_in(given, "views")),
        key_(given.get<std::optional<std::string>>("key").value_or("")) {
    const auto* views = given.values().at("views").get<Dict>();
    if (views == nullptr || views->values.empty())
      refuse("expected a dict of at least one transform");
    names_ = *views->keys;
    check_distinct(name(), names_);
    for (const OpPtr& member : members_)
      takes_dict_.push_back(!key_.empty() && has_key(member->replaced_keys(), key_));
  }

  bool is_random() const override { return std::ranges::any_of(members_, &Op::is_random); }
  Needs needs() const override { return std::ranges::max(members_, {}, &Op::needs)->needs(); }

  std::vector<std::string> replaced_keys() const override {
    KeyList all = names_;
    all.push_back(key_);
    return all;
  }

  void apply(Element& element, OpContext& context) const override {
    Dict result{make_keys({}), {}};
    Element source;
    try {
      source = value_at(element, key_);
      if (!key_.empty()) result = element.as_dict();
    } catch (const Error& error) {
      rethrow_from(name(), error);
    }
    take_field(result, key_);
    SharedContext shared(context);
    for (std::size_t i = 0; i < members_.size(); ++i) {
      if (result.find(names_[i]) != nullptr)
        refuse(fmt::format("the element has the key {} already", quote(names_[i])));
      Element view = takes_dict_[i] ? element : source;
      members_[i]->apply(view, shared);
      if (view.is_none()) {
        element = {};
        return;
      }
      set_field(result, names_[i],
                takes_dict_[i] ? std::move(value_at(view, key_)) : std::move(view));
    }
    element = std::move(result);
  }

 private:
  std::vector<OpPtr> members_;
  std::string key_;
  KeyList names_;
  std::vector<bool> takes_dict_;  // Such a member names the key itself.
};

// Its Python class is written by hand, since that also takes members that are Python's.
const Registered views = define_op<Views>("Views",
                                          {in_cpp(object("views", Holds::transforms, "named"),
                                                  "std::vector<std::pair<std::string, OpPtr>>"),
                                           text("key").or_none()},
                                          "");

}  // namespace
}  // namespace einkorn::ops
