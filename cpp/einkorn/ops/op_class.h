// A kind of transform that can be made, and so saved, by its name.
#pragma once

#include "einkorn/pipeline/core/user_op.h"

namespace einkorn {

struct OpClass {
  // T derives from Map, RandomMap, Filter or FlatMap. Its constructor takes a Parameters&, or
  // nothing.
  template <typename T>
  static OpClass of(std::string name) {
    return {std::move(name), T::own_role, [](Parameters& parameters) -> std::shared_ptr<UserOp> {
              if constexpr (std::is_constructible_v<T, Parameters&>) {
                return std::make_shared<T>(parameters);
              } else {
                return std::make_shared<T>();
              }
            }};
  }

  std::string name;
  Role role;
  std::shared_ptr<UserOp> (*make)(Parameters&);
};

// Adds all of them, or throws if another registered op has one's name and adds none. A built-in op
// may have it, since later releases bring new ones. Any thread may call these.
void register_ops(const std::vector<OpClass>& classes);

// A registered op, or else a built-in one. Throws if the name is unknown or a parameter is wrong.
OpPtr make_op(const std::string& name, Dict parameters = {});
// The same with the built-in one first, unless the name begins with `plugin_prefix`. Saved
// pipelines name ops so.
OpPtr make_named_op(const std::string& saved_name, Dict values);
inline constexpr std::string_view plugin_prefix = "plugin.";

}  // namespace einkorn
