#include "einkorn/ops/op_definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "einkorn/base/fork.h"
#include "einkorn/ops/op_class.h"

namespace einkorn {
namespace {

// Those of plug-ins and of the program, which declare no list of parameters.
struct UsersOps {
  UsersOps() { hold_across_fork(mutex); }

  std::vector<std::string> all_names() const {
    std::vector<std::string> names;
    for (const auto* op : definitions_of<OpDefinition>()) names.push_back(op->name);
    std::ranges::sort(names);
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

OpDefinition OpDefinition::random() const {
  OpDefinition copy = *this;
  copy.role = Role::random_map;
  return copy;
}

OpDefinition OpDefinition::with_first_in_cpp(std::vector<std::string> names) const {
  OpDefinition copy = *this;
  copy.first_in_cpp = std::move(names);
  return copy;
}

DefinedOp::DefinedOp(const Parameters& given)
    : definition_(*find_definition<OpDefinition>(given.owner())), arguments_(given.values()) {}

void DefinedOp::refuse(const std::string& reason) const {
  throw InvalidArgumentError(name() + ": " + reason);
}

Parameter in_cpp(Parameter parameter, std::string type, std::string default_value) {
  parameter.cpp_type = std::move(type);
  parameter.cpp_default = std::move(default_value);
  return parameter;
}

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
  if (const auto* definition = find_definition<OpDefinition>(name)) {
    Parameters checked(name, definition->check(values));
    if (definition->make == nullptr) throw UnsupportedError(name + " runs only under Python");
    return definition->make(checked);
  }
  Parameters parameters(name, std::move(values));
  const std::shared_ptr<UserOp> op = find_users_op(name).make(parameters);
  const Dict& given = parameters.finish();
  if (given.find("op") != nullptr) {
    throw InvalidArgumentError(name + ": a parameter cannot be named \"op\"");
  }
  op->identify(name, given);
  return op;
}

}  // namespace einkorn
