#include "einkorn/api/access.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

NodePtr load_node(std::string_view text, const LoadOptions& options) {
  const Element argument = read_saved_file(text, ApiAccess::rebinding(options), Mode::build);
  if (NodePtr node = ObjectArgument::in(argument)->dataset) return node;
  throw WrongTypeError("the file holds a transform, which load_transform reads");
}

}  // namespace

std::string dumps(const Dataset& dataset) { return write_saved_file(dataset_argument(dataset)); }

std::string dumps(const Transform& transform) { return write_saved_file(op_argument(transform)); }

LoadOptions& LoadOptions::bind(const std::string& name, const DataSource& source) {
  placeholders_[name] = ApiAccess::argument(source);
  return *this;
}

LoadOptions& LoadOptions::bind(const std::string& name, const Array& array) {
  placeholders_[name] = ApiAccess::argument(array);
  return *this;
}

LoadOptions& LoadOptions::move_paths(const std::string& from, const std::string& to) {
  paths_[from] = to;
  return *this;
}

IterDataset load_iter_dataset(std::string_view text, const LoadOptions& options) {
  NodePtr node = load_node(text, options);
  if (node->is_stream()) return ApiAccess::dataset<IterDataset>(std::move(node));
  return ApiAccess::dataset<MapDataset>(std::move(node)).to_iter_dataset();
}

MapDataset load_map_dataset(std::string_view text, const LoadOptions& options) {
  NodePtr node = load_node(text, options);
  if (!node->is_stream()) return ApiAccess::dataset<MapDataset>(std::move(node));
  throw WrongTypeError("the file holds a stream, which load_iter_dataset reads");
}

Transform load_transform(std::string_view text) {
  // Checking opens none of a dataset's files.
  if (ObjectArgument::in(read_saved_file(text, {}, Mode::check))->dataset) {
    throw WrongTypeError("the file holds a dataset, which load_iter_dataset reads");
  }
  return ObjectArgument::in(read_saved_file(text, {}, Mode::build))->op;
}

std::string read_file(const std::string& url) {
  const Location location = resolve_url(url);
  const ObjectPtr file = location.store->open(location.key);
  if (!file) throw NotFoundError("there is no file " + location.describe());
  return std::string(file->read(0, file->size()).view());
}

}  // namespace einkorn
