#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/definition/parameters.h"
#include "einkorn/saving/json_text.h"
#include "einkorn/saving/moved_paths.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"
#include "einkorn/store/network/secrets.h"

namespace einkorn {
namespace {

void leave_out_secrets(Element& value, bool is_path) {
  if (auto* dict = value.get<Dict>()) {
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      const std::string& key = (*dict->keys)[i];
      // Those of a Python transform are its own business.
      if (key != "parameters") leave_out_secrets(dict->values[i], holds_paths(key) || key == "url");
    }
  } else if (auto* list = value.get<List>()) {
    for (Element& item : list->values) leave_out_secrets(item, is_path);
  } else if (is_path && (value.get<String>() != nullptr || value.get<Bytes>() != nullptr)) {
    const Buffer path = value.as_bytes();
    const std::string shown = network::save_path(path.view());
    if (shown != path.view()) value = make_string(shown);
  }
}

// Replaces parts by their descriptions.
class Describer {
 public:
  explicit Describer(bool in_full) : in_full_(in_full) {}

  Dict describe_file(const Element& part) {
    const auto* own = Part::in(part)->description.get<Dict>();
    if (const Element* loader = own != nullptr ? own->find("data_loader") : nullptr) {
      return make_dict({{"einkorn", saved_file_version}, {"data_loader", describe(*loader)}});
    }
    const char* key = Part::in(part)->dataset ? "dataset" : "transform";
    return make_dict({{"einkorn", saved_file_version}, {key, describe(part)}});
  }

 private:
  Element describe(Element value) {
    if (const Part* part = Part::in(value)) return describe_part(*part);
    if (auto* dict = value.get<Dict>()) {
      for (Element& child : dict->values) child = describe(std::move(child));
    } else if (auto* list = value.get<List>()) {
      for (Element& child : list->values) child = describe(std::move(child));
    }
    return value;
  }

  Element describe_part(const Part& part) {
    if (part.dataset) return describe_chain(part.dataset);
    if (part.op) return describe_op(*part.op);
    if (const auto* dict = part.description.get<Dict>()) {
      if (const Element* name = dict->find("placeholder")) claim_name(*name, part);
      Dict shown = make_dict({});
      add_parameters(*dict, shown);
      return shown;
    }
    if (std::optional<Dict> stored = describe_array(*part.array)) return std::move(*stored);
    throw UnsupportedError("an array has no URL to be saved by");
  }

  void claim_name(const Element& name, const Part& part) {
    const std::string text(Element(name).as_bytes().view());
    const void* thing = part.source.get();
    if (placeholders_.try_emplace(text, thing).first->second == thing) return;
    throw InvalidArgumentError(fmt::format("two sources are named {}", quote(text)));
  }

  // A file leaves out null, which is the default wherever it is allowed but in the filter limits.
  void add_parameters(const Dict& parameters, Dict& shown) {
    for (std::size_t i = 0; i < parameters.values.size(); ++i) {
      const std::string& key = (*parameters.keys)[i];
      const Element& value = parameters.values[i];
      if (in_full_ || !value.is_none() || key.starts_with("filter_")) {
        set_field(shown, key, describe(value));
      }
    }
  }

  List describe_chain(const NodePtr& last) {
    List stages;
    for (const DatasetNode* node = last.get(); node != nullptr; node = node->parent.get()) {
      Dict stage = make_dict({{"stage", node->stage}});
      if (in_full_ || node->is_stream != is_stream_by_default(node->stage, node->parent)) {
        set_field(stage, "stream", node->is_stream);
      }
      if (in_full_) set_field(stage, "place", make_string(node->place));
      try {
        add_parameters(node->parameters, stage);
      } catch (const Error& error) {
        throw_error(error.kind(), fmt::format("the stage {}: {}", node->stage, error.what()));
      }
      stages.values.emplace_back(std::move(stage));
    }
    std::ranges::reverse(stages.values);
    return stages;
  }

  bool in_full_;
  std::map<std::string, const void*> placeholders_;
};

}  // namespace

Dict describe_in_full(const Element& part) { return Describer(true).describe_file(part); }

std::string write_saved_file(const Element& part) {
  Element file = Describer(false).describe_file(part);
  leave_out_secrets(file, false);
  return write_json_text(file) + "\n";
}

}  // namespace einkorn
