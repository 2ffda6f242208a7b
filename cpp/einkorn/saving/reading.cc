#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "einkorn/base/error.h"
#include "einkorn/ops/ops.h"
#include "einkorn/registry/op_class.h"
#include "einkorn/saving/json_text.h"
#include "einkorn/saving/migration.h"
#include "einkorn/saving/moved_paths.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"
#include "einkorn/store/network/secrets.h"

namespace einkorn {
namespace {

// An error that says where it arose.
struct PlacedError {
  ErrorKind kind;
  std::string message;
};

// Turns the objects of a file into parts, from the inside out. `path` is like "dataset[2].source".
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
          return checked_part(make_dict(
              {{"data_loader", read_keywords(std::move(file.values[0]), "data_loader")}}));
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

  Element read_chain(Element stages, const std::string& path) {
    NodePtr last;
    std::size_t number = 0;
    for (Element& item : items_of(stages, path)) {
      const std::string inner = fmt::format("{}[{}]", path, number++);
      in_object(std::move(item), inner, [&](Dict stage, const std::string& place) {
        read_parts(stage, inner);
        if (version_ == 1) migrate_stage_from_version_1(stage, last);
        last = make_node(std::move(stage), last, mode_, place);
        return Element();
      });
    }
    if (!last) throw InvalidArgumentError(path + " has no stages");
    return dataset_part(last);
  }

  // An object whose keys Python checks.
  Element read_keywords(Element value, const std::string& path) {
    return in_object(std::move(value), path, [&](Dict dict, const std::string&) {
      read_parts(dict, path);
      return dict;
    });
  }

  // A parameter's name says what it holds, in every stage and source.
  void read_parts(Dict& dict, const std::string& path) {
    for (std::size_t i = 0; i < dict.values.size(); ++i) {
      const std::string& key = (*dict.keys)[i];
      Element& value = dict.values[i];
      if (value.is_none() && key != "arrays") continue;
      const std::string inner = path + "." + key;
      if (key == "transform" || key == "batch_fn" || key == "selection_map" ||
          key == "worker_init_fn") {
        value = read_transform(std::move(value), inner);
      } else if (key == "source") {
        value = read_source(std::move(value), inner);
      } else if (key == "dataset_of_datasets") {
        value = read_chain(std::move(value), inner);
      } else if (key == "datasets") {
        std::size_t number = 0;
        for (Element& chain : items_of(value, inner)) {
          chain = read_chain(std::move(chain), fmt::format("{}[{}]", inner, number++));
        }
      } else if (key == "operations") {
        std::size_t number = 0;
        for (Element& item : items_of(value, inner)) {
          item = read_keywords(std::move(item), fmt::format("{}[{}]", inner, number++));
        }
      } else if (key == "arrays") {
        read_arrays(value, inner);
      } else if (holds_paths(key)) {
        rebind_paths(value);
      }
    }
  }

  Element read_transform(Element value, const std::string& path) {
    return in_object(std::move(value), path, [&](Dict dict, const std::string&) {
      Parameters head("a transform", dict);
      if (head.has("python")) {
        const auto name = head.get<std::string>("python");
        const auto arguments = head.get<Element>("parameters", make_dict({}));
        if (arguments.get<Dict>() == nullptr) head.refuse("parameters", "an object", arguments);
        require_python(mode_, "the Python transform " + quote(name));
        return checked_part(head.finish());
      }
      const auto name = head.get<std::string>("op");
      if (name == "Compose") return read_compose(std::move(dict), path + ".transforms");
      take_field(dict, "op");
      if (version_ == 1) migrate_part_from_version_1(name, dict);
      return op_part(make_op(name, std::move(dict)));
    });
  }

  Element read_compose(Dict dict, const std::string& path) {
    Parameters parameters("Compose", std::move(dict));
    parameters.get<std::string>("op");
    auto members = parameters.get<Element>("transforms");
    std::vector<OpPtr> ops;
    for (Element& member : items_of(members, path)) {
      member = read_transform(std::move(member), fmt::format("{}[{}]", path, ops.size()));
      ops.push_back(Part::in(member)->op);
    }
    parameters.set("transforms", members);
    const Dict& complete = parameters.finish();
    return std::ranges::count(ops, nullptr) > 0 ? checked_part(complete)
                                                : op_part(ops::compose(ops));
  }

  Element read_source(Element value, const std::string& path) {
    return in_object(std::move(value), path, [&](Dict dict, const std::string&) {
      if (dict.find("placeholder") != nullptr) return bind(std::move(dict), &Part::source);
      read_parts(dict, path);
      const auto name = Parameters("a source", dict).get<std::string>("type");
      if (version_ == 1) migrate_part_from_version_1(name, dict);
      return make_source(std::move(dict), mode_);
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
      if (leaf.find("placeholder") != nullptr) return bind(std::move(leaf), &Part::array);
      if (Element* url = leaf.find("url")) rebind_paths(*url);
      return mode_ == Mode::check ? checked_part(leaf) : array_part(open_described_array(leaf));
    });
  }

  static bool is_text(const Element& value) {
    return value.get<String>() != nullptr || value.get<Bytes>() != nullptr;
  }

  template <typename Pointer>
  Element bind(Dict dict, Pointer Part::* wanted) {
    Parameters parameters("a placeholder", std::move(dict));
    const auto name = parameters.get<std::string>("placeholder");
    const Dict& complete = parameters.finish();
    if (mode_ == Mode::check) return checked_part(complete);
    const auto found = rebinding_.placeholders.find(name);
    if (found == rebinding_.placeholders.end() || !(Part::in(found->second)->*wanted)) {
      throw MissingKeyError(
          fmt::format("the placeholder {} needs {}; give it with LoadOptions::bind", quote(name),
                      std::is_same_v<Pointer, SourcePtr> ? "a source" : "an array"));
    }
    used_placeholders_.insert(name);
    const Part& part = *Part::in(found->second);
    return part.array ? array_part(*part.array, complete) : source_part(part.source, complete);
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
  std::set<std::string> used_placeholders_;
  std::set<std::string> used_paths_;
};

}  // namespace

Element read_saved_file(std::string_view text, const Rebinding& rebinding, Mode mode) {
  JsonLines lines;
  Element root = read_json_text(text, &lines);
  return FileReader(lines, rebinding, mode).read_file(std::move(root), true);
}

Element read_saved_tree(Dict tree, Mode mode) {
  return FileReader({}, {}, mode).read_file(std::move(tree), false);
}

}  // namespace einkorn
