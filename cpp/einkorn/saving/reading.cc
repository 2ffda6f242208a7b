#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "einkorn/base/error.h"
#include "einkorn/ops/op_class.h"
#include "einkorn/ops/op_definition.h"
#include "einkorn/saving/json_text.h"
#include "einkorn/saving/migration.h"
#include "einkorn/saving/moved_paths.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/network/secrets.h"

namespace einkorn {
namespace {

// An error that says where it arose.
struct PlacedError {
  ErrorKind kind;
  std::string message;
};

// What a file says of a DataLoader. Only Python builds one.
const Registered data_loader = Definition{
    "data_loader",
    {object("source", Holds::source),
     keywords("sampler",
              {object("placeholder", Holds::placeholder, "sampler").or_absent(),
               text("type").or_absent(), integer("num_records").or_absent(),
               keywords("shard_options", shard_parameters()).or_none(), wide_seed().or_none(),
               flag("shuffle").or_absent(), integer("num_epochs").or_none().or_absent()}),
     keywords("operations", {object("transform", Holds::callback).or_absent(),
                             integer("batch_size").or_absent(), flag("drop_remainder").or_absent(),
                             object("batch_fn", Holds::callback).or_none().or_absent()})
         .by_default(List()),
     keywords("shard_options", shard_parameters()).or_none(),
     keywords("read_options", read_parameters()).or_none(),
     integer("worker_count").at_least(0).by_default(0).or_none(),
     integer("worker_buffer_size").at_least(0).by_default(1), flag("enable_profiling").or_absent(),
     flag("allow_accelerators").by_default(false)}};

// An object that the file only describes: its first key says what it is, and the rest are
// arguments.
ObjectArgument described(const Definition& definition, std::string_view key, const Dict& checked) {
  Dict description = make_dict({{key, definition.name}});
  for (std::size_t i = 0; i < checked.values.size(); ++i) {
    set_field(description, (*checked.keys)[i], checked.values[i]);
  }
  return {.description = std::move(description), .definition = &definition};
}

// Turns the objects of a file into arguments, from the inside out. `path` is like
// "dataset[2].source".
class FileReader {
 public:
  FileReader(const JsonLines& lines, const Rebinding& rebinding, Mode mode)
      : lines_(lines), rebinding_(rebinding), mode_(mode) {}

  Element read_file(Element root, bool has_version) {
    try {
      Element part = in_object(std::move(root), "", [&](Dict file, const std::string&) {
        if (has_version) version_ = read_version(take_field(file, "einkorn"));
        if (file.values.size() == 1 && file.find("dataset") != nullptr) {
          return read_chain(std::move(file.values[0]), "dataset");
        }
        if (file.values.size() == 1 && file.find("transform") != nullptr) {
          return read_transform(std::move(file.values[0]), "transform");
        }
        if (file.values.size() == 1 && file.find("data_loader") != nullptr) {
          require_python(mode_, "a DataLoader");
          return read_data_loader(std::move(file.values[0]));
        }
        throw InvalidArgumentError(
            "it must have a \"dataset\" or a \"transform\" or a \"data_loader\", and no more");
      });
      check_all_were_used();
      return part;
    } catch (const PlacedError& error) {
      throw_error(error.kind, error.message);
    }
  }

 private:
  // Returns read(the object, its place), and adds the place to any error that has none.
  template <typename Read>
  Element in_object(Element value, const std::string& path, Read read) {
    auto* dict = value.get<Dict>();
    if (dict == nullptr) {
      throw InvalidArgumentError(fmt::format("{} must be an object, but is {}",
                                             path.empty() ? "the file" : path, value.describe()));
    }
    std::string place = path;
    if (const auto line = lines_.find(dict->keys); line != lines_.end()) {
      place = fmt::format("line {}{}{}", line->second, path.empty() ? "" : ", ", path);
    }
    try {
      return read(std::move(*dict), place);
    } catch (const Error& error) {
      throw PlacedError{error.kind(), fmt::format("{}: {}", place, error.what())};
    }
  }

  static std::int64_t read_version(const Element& version) {
    const auto* number = version.get<std::int64_t>();
    if (number == nullptr || *number < 1) {
      throw InvalidArgumentError(
          "this is not a saved pipeline: it lacks the version in \"einkorn\"");
    }
    if (*number > saved_file_version) {
      throw UnsupportedError(
          fmt::format("the file has format version {}, and this einkorn reads up to {}; upgrade it",
                      *number, saved_file_version));
    }
    return *number;
  }

  static std::vector<Element>& items_of(Element& value, const std::string& path) {
    if (auto* list = value.get<List>()) return list->values;
    throw InvalidArgumentError(fmt::format("{} must be a list, but is {}", path, value.describe()));
  }

  // Replaces each item of a list by read(the item, its path).
  template <typename Read>
  static void read_items(Element& list, const std::string& path, Read read) {
    std::size_t number = 0;
    for (Element& item : items_of(list, path)) {
      item = read(std::move(item), fmt::format("{}[{}]", path, number++));
    }
  }

  Element read_chain(Element stages, const std::string& path) {
    NodePtr last;
    read_items(stages, path, [&](Element item, const std::string& inner) {
      return in_object(std::move(item), inner, [&](Dict stage, const std::string& place) {
        last = read_stage(std::move(stage), last, inner, place);
        return Element();
      });
    });
    if (!last) throw InvalidArgumentError(path + " has no stages");
    return ObjectArgument{.dataset = last}.as_element();
  }

  NodePtr read_stage(Dict stage, const NodePtr& previous, const std::string& path,
                     const std::string& place) {
    Parameters head("a stage", stage);
    const auto name = head.get<std::string>("stage");
    const StageDefinition& definition =
        stage_named(name, head.get<bool>("stream", is_stream_by_default(name, previous.get())));
    take_field(stage, "stage");
    take_field(stage, "stream");
    if (definition.input == StageDefinition::Input::datasets) {
      read_objects({object("datasets", Holds::datasets)}, stage, path);
    }
    read_objects(definition.parameters, stage, path);
    if (version_ == 1) migrate_stage_from_version_1(definition, stage);
    return make_node(definition, std::move(stage), previous, GivenBy::file, mode_, place);
  }

  Element read_data_loader(Element value) {
    const Definition& definition = *find_definition<Definition>("data_loader");
    return in_object(std::move(value), definition.name, [&](Dict dict, const std::string&) {
      read_objects(definition.parameters, dict, definition.name);
      return ObjectArgument{.description = definition.check(dict, GivenBy::file),
                            .definition = &definition}
          .as_element();
    });
  }

  void read_objects(const std::vector<Parameter>& parameters, Dict& arguments,
                    const std::string& path) {
    for (const Parameter& parameter : parameters) {
      Element* value = arguments.find(parameter.name);
      if (value != nullptr && !value->is_none())
        read_object(parameter, *value, path + "." + parameter.name);
    }
  }

  void read_object(const Parameter& parameter, Element& value, const std::string& path) {
    switch (parameter.holds) {
      case Holds::path:
      case Holds::paths:
        return rebind_paths(value);
      case Holds::transform:
      case Holds::callback:
        value = read_transform(std::move(value), path);
        return;
      case Holds::transforms:
        if (auto* named = value.get<Dict>(); named != nullptr && parameter.detail == "named") {
          for (std::size_t i = 0; i < named->values.size(); ++i) {
            named->values[i] =
                read_transform(std::move(named->values[i]), path + "." + (*named->keys)[i]);
          }
          return;
        }
        return read_items(value, path, std::bind_front(&FileReader::read_transform, this));
      case Holds::source:
        value = read_source(std::move(value), path);
        return;
      case Holds::dataset:
        value = read_chain(std::move(value), path);
        return;
      case Holds::datasets:
        return read_items(value, path, std::bind_front(&FileReader::read_chain, this));
      case Holds::arrays:
        return read_arrays(value, path);
      case Holds::keywords:
        return read_keywords(parameter, value, path);
      default:
        return;
    }
  }

  void read_keywords(const Parameter& parameter, Element& value, const std::string& path) {
    const auto read = [&](Element item, const std::string& inner) {
      return in_object(std::move(item), inner, [&](Dict dict, const std::string&) {
        read_objects(parameter.members, dict, inner);
        return dict;
      });
    };
    if (value.get<List>() != nullptr) return read_items(value, path, read);
    value = read(std::move(value), path);
  }

  Element read_transform(Element value, const std::string& path) {
    return in_object(std::move(value), path, [&](Dict dict, const std::string&) {
      Parameters head("a transform", dict);
      if (!head.has("python")) return read_op(head.get<std::string>("op"), dict, path).as_element();
      const auto name = head.get<std::string>("python");
      const auto arguments = head.get<Element>("parameters", make_dict({}));
      if (arguments.get<Dict>() == nullptr) head.refuse("parameters", "an object", arguments);
      require_python(mode_, "the Python transform " + quote(name));
      ++python_transforms_;
      return ObjectArgument{.description = head.finish()}.as_element();
    });
  }

  ObjectArgument read_op(std::string name, Dict& dict, const std::string& path) {
    if (version_ == 1) name = op_name_from_version_1(name);
    take_field(dict, "op");
    const auto* definition = find_definition<OpDefinition>(name);
    if (definition == nullptr) return {.op = make_named_op(name, dict)};
    const std::size_t before = python_transforms_;
    read_objects(definition->parameters, dict, path);
    if (version_ == 1) migrate_part_from_version_1(name, dict);
    const Dict checked = definition->check(dict, GivenBy::file);
    if (definition->make == nullptr) {
      require_python(mode_, name);
      ++python_transforms_;
    }
    if (python_transforms_ > before) return described(*definition, "op", checked);
    return {.op = make_named_op(name, checked)};
  }

  Element read_source(Element value, const std::string& path) {
    return in_object(std::move(value), path, [&](Dict dict, const std::string&) {
      if (dict.find("placeholder") != nullptr)
        return bind(std::move(dict), &ObjectArgument::source);
      const auto name = Parameters("a source", dict).get<std::string>("type");
      const auto* definition = find_definition<SourceDefinition>(name);
      if (definition == nullptr) throw InvalidArgumentError("there is no source " + quote(name));
      take_field(dict, "type");
      read_objects(definition->parameters, dict, path);
      if (version_ == 1) migrate_part_from_version_1(name, dict);
      return source_argument(*definition, definition->check(dict, GivenBy::file), mode_);
    });
  }

  // A tree of objects and lists. An object with a string in it is a leaf.
  void read_arrays(Element& tree, const std::string& path) {
    auto* dict = tree.get<Dict>();
    if (dict == nullptr || std::ranges::none_of(dict->values, is_text)) {
      for (Element& child : dict != nullptr ? dict->values : items_of(tree, path)) {
        read_arrays(child, path);
      }
      return;
    }
    tree = in_object(std::move(tree), path, [&](Dict leaf, const std::string&) {
      if (leaf.find("placeholder") != nullptr) return bind(std::move(leaf), &ObjectArgument::array);
      if (Element* url = leaf.find("url")) rebind_paths(*url);
      if (mode_ == Mode::check) return ObjectArgument{.description = leaf}.as_element();
      return ObjectArgument{.array = std::make_shared<arrays::Array>(open_described_array(leaf))}
          .as_element();
    });
  }

  static bool is_text(const Element& value) {
    return value.get<String>() != nullptr || value.get<Bytes>() != nullptr;
  }

  template <typename Pointer>
  Element bind(Dict dict, Pointer ObjectArgument::* wanted) {
    Parameters parameters("a placeholder", std::move(dict));
    const auto name = parameters.get<std::string>("placeholder");
    const Dict& complete = parameters.finish();
    if (mode_ == Mode::check) return ObjectArgument{.description = complete}.as_element();
    const auto found = rebinding_.placeholders.find(name);
    if (found == rebinding_.placeholders.end() || !(ObjectArgument::in(found->second)->*wanted)) {
      throw MissingKeyError(
          fmt::format("the placeholder {} needs {}; give it with LoadOptions::bind", quote(name),
                      std::is_same_v<Pointer, SourcePtr> ? "a source" : "an array"));
    }
    used_placeholders_.insert(name);
    ObjectArgument bound = *ObjectArgument::in(found->second);
    bound.description = complete;
    bound.definition = nullptr;
    return bound.as_element();
  }

  void rebind_paths(Element& value) {
    if (auto* list = value.get<List>()) {
      for (Element& item : list->values) rebind_paths(item);
    }
    if (!is_text(value)) return;
    const std::string saved(value.as_bytes().view());
    std::string path = saved;
    if (const std::optional<MovedPath> moved = move_path(saved, rebinding_.paths)) {
      used_paths_.insert(moved->key);
      path = moved->path;
    }
    path = network::restore_path(path);
    if (path != saved) value = make_string(path);
  }

  // A misspelt name would otherwise leave the pipeline reading the old data.
  void check_all_were_used() const {
    for (const auto& [name, part] : rebinding_.placeholders) {
      if (used_placeholders_.contains(name)) continue;
      throw InvalidArgumentError("the file has no placeholder " + quote(name));
    }
    for (const auto& [from, to] : rebinding_.paths) {
      if (used_paths_.contains(from)) continue;
      throw InvalidArgumentError("no path in the file begins with " +
                                 quote(network::public_path(from), 400));
    }
  }

  const JsonLines& lines_;
  const Rebinding& rebinding_;
  Mode mode_;
  std::int64_t version_ = saved_file_version;
  std::size_t python_transforms_ = 0;  // An op that holds one is only described.
  std::set<std::string> used_placeholders_;
  std::set<std::string> used_paths_;
};

}  // namespace

Element source_argument(const SourceDefinition& definition, const Dict& checked, Mode mode) {
  if (definition.open == nullptr) require_python(mode, definition.name);
  ObjectArgument argument = described(definition, "type", checked);
  Parameters given(definition.name, checked);
  if (mode == Mode::build) argument.source = definition.open(given);
  return argument.as_element();
}

Element read_saved_file(std::string_view text, const Rebinding& rebinding, Mode mode) {
  JsonLines lines;
  Element root = read_json_text(text, &lines);
  return FileReader(lines, rebinding, mode).read_file(std::move(root), true);
}

Element read_saved_tree(Dict tree, Mode mode) {
  return FileReader({}, {}, mode).read_file(std::move(tree), false);
}

}  // namespace einkorn
