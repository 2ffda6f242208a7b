#include "einkorn/ops/op_definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "einkorn/base/fork.h"
#include "einkorn/definition/object_argument.h"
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

bool is_users_op(const std::string& name) {
  UsersOps& users = users_ops();
  const std::lock_guard lock(users.mutex);
  return std::ranges::count(users.classes, name, &OpClass::name) > 0;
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

OpDefinition OpDefinition::extended_in_python() const {
  OpDefinition copy = *this;
  copy.is_extended_in_python = true;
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

Parameter ops::range_parameter(std::string name, double lowest, double highest) {
  return in_cpp(list_of(number(std::move(name)), {2}).by_default(std::vector{lowest, highest}),
                "Range");
}

Parameter ops::one_or_two(const Parameter& each) {
  Parameter parameter = list_of(each, {1, 2});
  parameter.read = [read = parameter.read](const Element& value) {
    std::optional<Element> list = read(value);
    if (!list || list->get<List>()->values.size() == 2) return list;
    return std::optional(list->get<List>()->values[0]);
  };
  return parameter;
}

Parameter ops::number_or_range(std::string name) {
  Parameter parameter = one_or_two(number(std::move(name)));
  parameter.expected = "a number or (lowest, highest)";
  return parameter;
}

ops::Range ops::read_range(Parameters& given, std::string_view name) {
  const auto bounds = given.get<std::vector<double>>(name);
  const Range range{bounds.front(), bounds.back()};
  if (!std::isfinite(range.second - range.first) || range.first > range.second) {
    throw InvalidArgumentError(
        fmt::format("{}: {} must be a finite (lowest, highest), not ({}, {})", given.owner(), name,
                    range.first, range.second));
  }
  return range;
}

std::vector<OpPtr> ops::ops_in(const Parameters& given, std::string_view name) {
  const Element& transforms = given.values().at(name);
  const auto* list = transforms.get<List>();
  const auto* dict = transforms.get<Dict>();
  std::vector<OpPtr> members;
  for (const Element& member : list != nullptr   ? list->values
                               : dict != nullptr ? dict->values
                                                 : std::vector{transforms}) {
    const ObjectArgument* argument = ObjectArgument::in(member);
    if (argument == nullptr || !argument->op) given.refuse(name, "made of transforms", member);
    if (argument->op->role() == Role::flat_map || argument->op->role() == Role::map_with_index) {
      throw WrongTypeError(given.owner() + ": " + argument->op->name() +
                           " is not a map, random map or filter");
    }
    members.push_back(argument->op);
  }
  return members;
}

void register_ops(const std::vector<OpClass>& classes) {
  UsersOps& users = users_ops();
  const std::lock_guard lock(users.mutex);
  std::vector<std::string> taken;
  for (const OpClass& op : users.classes) taken.push_back(op.name);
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
  return make_named_op(is_users_op(name) ? std::string(plugin_prefix) + name : name,
                       std::move(values));
}

OpPtr make_named_op(const std::string& saved_name, Dict values) {
  const std::string name =
      saved_name.substr(saved_name.starts_with(plugin_prefix) ? plugin_prefix.size() : 0);
  if (const auto* definition = find_definition<OpDefinition>(saved_name)) {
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
