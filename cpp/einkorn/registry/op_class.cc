#include "einkorn/registry/op_class.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/ops/loading.h"

namespace einkorn {
namespace {

struct BuiltInOp {
  std::string_view name;
  OpPtr (*load)(Parameters&);
};

// Compose, whose members may be Python's, is read by the loader.
constexpr BuiltInOp built_in_ops[] = {
    {"Cast", ops::load_cast},
    {"CenterCrop", ops::load_center_crop},
    {"DecodeImage", ops::load_decode_image},
    {"DecodeMask", ops::load_decode_mask},
    {"DecodeRaw", ops::load_decode_raw},
    {"Normalize", ops::load_normalize},
    {"OneHot", ops::load_one_hot},
    {"Pad", ops::load_pad},
    {"ParseExample", ops::load_parse_example},
    {"RandomCrop", ops::load_random_crop},
    {"RandomFlip", ops::load_random_flip},
    {"RandomResizedCrop", ops::load_random_resized_crop},
    {"Rename", ops::load_rename},
    {"Resize", ops::load_resize},
    {"Select", ops::load_select},
    {"Wrap", ops::load_wrap},
};

struct UsersOps {
  UsersOps() { hold_across_fork(mutex); }

  std::vector<std::string> all_names() const {
    std::vector<std::string> names{"Compose"};
    for (const BuiltInOp& op : built_in_ops) names.emplace_back(op.name);
    for (const OpClass& op : classes) names.push_back(op.name);
    return names;
  }

  std::mutex mutex;
  std::vector<OpClass> classes;
};

UsersOps& users_ops() {
  return made_once([] { return new UsersOps; });
}

OpClass find_users_op(const std::string& name) {
  UsersOps& users = users_ops();
  const std::lock_guard lock(users.mutex);
  for (const OpClass& op : users.classes) {
    if (op.name == name) return op;
  }
  throw InvalidArgumentError(
      fmt::format("there is no op {}; if it is a plug-in's, load that first. The ops are {}",
                  quote(name), list_keys(users.all_names())));
}

bool is_op_name(const std::string& name) {
  const auto is_letter = [](char c) { return c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z'); };
  return !name.empty() && is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

}  // namespace

void register_ops(const std::vector<OpClass>& classes) {
  UsersOps& users = users_ops();
  const std::lock_guard lock(users.mutex);
  std::vector<std::string> taken = users.all_names();
  for (const OpClass& op : classes) {
    if (!is_op_name(op.name)) {
      throw InvalidArgumentError("an op's name must be an identifier, unlike " + quote(op.name));
    }
    if (std::ranges::count(taken, op.name) > 0) {
      throw AlreadyExistsError(fmt::format("there is an op named {} already", quote(op.name)));
    }
    taken.push_back(op.name);
  }
  users.classes.insert(users.classes.end(), classes.begin(), classes.end());
}

OpPtr make_op(const std::string& name, Dict values) {
  if (name == "Compose") throw InvalidArgumentError("Compose is made by ops::compose");
  Parameters parameters(name, std::move(values));
  for (const BuiltInOp& built_in : built_in_ops) {
    if (built_in.name != name) continue;
    OpPtr op = built_in.load(parameters);
    parameters.finish();
    return op;
  }
  const std::shared_ptr<UserOp> op = find_users_op(name).make(parameters);
  const Dict& given = parameters.finish();
  if (given.find("op") != nullptr) {
    throw InvalidArgumentError(name + ": a parameter cannot be named \"op\"");
  }
  op->identify(name, given);
  return op;
}

}  // namespace einkorn
