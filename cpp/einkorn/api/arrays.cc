#include <fmt/core.h>

#include <cstdlib>

#include "einkorn/api/access.h"
#include "einkorn/array/data/text_conversion.h"
#include "einkorn/array/open/group.h"
#include "einkorn/array/views/views.h"
#include "einkorn/base/tracked_writes.h"
#include "einkorn/index/dim_expression.h"

namespace einkorn {
namespace {

WriteFuture public_future(const Future<Done>& write) {
  return ApiAccess::future<WriteFuture>(write.state());
}

arrays::IndexSpec index_spec_of(const std::vector<Array::Term>& terms) {
  arrays::IndexSpec spec{{}, arrays::IndexMode::outer};
  for (const Array::Term& term : terms) {
    if (const auto* range = std::get_if<Range>(&term)) {
      spec.terms.emplace_back(arrays::Slice{range->start, range->stop, range->step});
    } else if (const auto* list = std::get_if<arrays::Indices>(&term)) {
      spec.terms.emplace_back(arrays::IndexArray{{std::ssize(*list)}, *list});
    } else {
      spec.terms.emplace_back(std::get<std::int64_t>(term));
    }
  }
  return spec;
}

// A spec without its driver and its store.
Json creating_spec(const CreateOptions& options) {
  Json schema = {{"dtype", options.dtype_name}, {"domain", {{"shape", options.shape}}}};
  if (options.dtype_name.empty()) schema["dtype"] = dtype_name(options.dtype);
  if (!options.labels.empty()) schema["domain"]["labels"] = options.labels;
  if (!options.chunks.empty()) {
    schema["chunk_layout"][options.shards.empty() ? "chunk" : "read_chunk"]["shape"] =
        options.chunks;
  }
  if (!options.shards.empty()) schema["chunk_layout"]["write_chunk"]["shape"] = options.shards;
  if (!options.codec.empty()) schema["codec"] = parse_json(options.codec);
  return {{"schema", schema}, {"create", true}, {"delete_existing", options.delete_existing}};
}

Json parse_attributes(const std::string& json) {
  Json values = parse_json(json);
  require_object(values, "the attributes");
  return values;
}

bool holds_strings(const arrays::DataType& dtype) {
  return dtype.is_variable() || dtype.kind == arrays::DataType::Kind::utf32;
}

void require_strings(const arrays::DataType& dtype) {
  if (!holds_strings(dtype)) throw WrongTypeError("an array of " + dtype.name + " has no strings");
}

DType tensor_dtype(const arrays::DataType& dtype) {
  if (!holds_strings(dtype)) return dtype.number;
  throw WrongTypeError("an array of " + dtype.name +
                       " is no tensor; use get_strings and write_strings");
}

const arrays::NdArray& wait_for_elements(FutureState& read) {
  read.wait();
  return std::any_cast<const arrays::NdArray&>(read.value());
}

}  // namespace

void WriteFuture::get() const {
  state_->wait();
  state_->value();
}

bool WriteFuture::done() const { return state_->done(); }

bool WriteFuture::wait_for(double seconds) const { return state_->wait(seconds); }

void WriteFuture::when_done(std::function<void()> callback) const {
  state_->when_done(std::move(callback));
}

Tensor ReadFuture::get() const {
  const arrays::NdArray& data = wait_for_elements(*state_);
  return {data.buffer.slice(0, data.count() * data.dtype.size), Shape(data.shape),
          tensor_dtype(data.dtype)};
}

std::vector<std::string> ReadFuture::get_strings() const {
  const arrays::NdArray& data = wait_for_elements(*state_);
  require_strings(data.dtype);
  std::vector<std::string> strings(data.count());
  for (std::size_t i = 0; i < strings.size(); ++i) {
    const std::uint8_t* element = data.data() + i * data.dtype.size;
    strings[i] = data.dtype.is_variable() ? std::string(arrays::text_in(element))
                                          : arrays::element_to_json(data.dtype, element).text();
  }
  return strings;
}

bool ReadFuture::cancel() const { return state_->cancel(); }

ArrayTransaction::ArrayTransaction(const Options& options)
    : held_(std::make_shared<Transaction>(TransactionOptions{
          .atomic = options.atomic, .repeatable_read = options.repeatable_read})) {}

void ArrayTransaction::run(const std::function<void(const ArrayTransaction&)>& function,
                           int max_attempts) {
  require_positive(max_attempts, "max_attempts");
  transact([&](const TransactionPtr& held) { function(ArrayTransaction(held)); }, max_attempts);
}

WriteFuture ArrayTransaction::commit() const {
  track_write(held_->commit().state());
  return public_future(held_->future());
}

void ArrayTransaction::abort() const { held_->abort(); }

Array::Array(arrays::Array view) : view_(std::make_shared<arrays::Array>(std::move(view))) {}

Array Array::open(const std::string& spec, Access access) {
  const std::size_t first = spec.find_first_not_of(" \t\r\n");
  const bool is_json = first != std::string::npos && spec[first] == '{';
  return Array(arrays::open(is_json ? parse_json(spec) : Json(spec),
                            {.read = true, .write = access == Access::read_write}));
}

Array Array::create(const std::string& url, const CreateOptions& options) {
  Json spec = arrays::normalize_spec(Json(url));
  if (spec["driver"] == "auto") spec["driver"] = options.format;
  spec.update(creating_spec(options));
  return Array(arrays::open(spec));
}

DType Array::dtype() const { return tensor_dtype(view_->dtype()); }

std::string Array::dtype_name() const { return view_->dtype().name; }

std::vector<std::int64_t> Array::shape() const { return arrays::shape_of(view_->domain()); }

std::vector<std::int64_t> Array::origin() const { return arrays::origin_of(view_->domain()); }

std::vector<std::int64_t> Array::chunks() const {
  std::vector<std::int64_t> sizes = shape();
  const auto known = view_->schema().layout.write_chunk.shape;
  for (std::size_t i = 0; i < known.size(); ++i) sizes[i] = known[i].value.value_or(sizes[i]);
  return sizes;
}

std::string Array::spec() const { return dump_json(view_->spec()); }

Array Array::index(const std::vector<Term>& terms) const {
  return Array(view_->with(arrays::apply_index(view_->transform, index_spec_of(terms))));
}

Array Array::along(const std::string& label, const Term& term) const {
  return Array(view_->with(
      arrays::select_and_index(view_->transform, {label}, index_spec_of({term})).transform));
}

Array Array::transposed(const std::vector<std::size_t>& order) const {
  arrays::DimSpecs specs;
  for (const std::size_t dim : order) specs.emplace_back(static_cast<arrays::Index>(dim));
  if (order.size() != view_->domain().size()) {
    throw OutOfRangeError("transposed: the order must name each dimension once");
  }
  return Array(
      view_->with(arrays::permute(view_->transform, arrays::select_dims(view_->domain(), specs))));
}

Array Array::translated() const {
  const arrays::Selected all{view_->transform,
                             arrays::select_dims(view_->domain(), {arrays::Slice{}})};
  return Array(view_->with(
      arrays::translate(all, std::optional<arrays::Index>(0), arrays::Translation::to).transform));
}

Array Array::astype(DType dtype) const {
  return Array(arrays::cast(*view_, arrays::DataType::of(dtype)));
}

Array Array::with_transaction(const ArrayTransaction& transaction) const {
  return Array(view_->with_transaction(transaction.held_));
}

ReadFuture Array::read() const {
  if (!holds_strings(view_->dtype()) && view_->domain().size() > Shape::max_rank) {
    throw LimitExceededError("a tensor has at most 8 dimensions; index the array first");
  }
  return ApiAccess::future<ReadFuture>(view_->read().state());
}

WriteFuture Array::write(Element source) const {
  const Tensor& tensor = source.as_tensor();
  const arrays::Indices sizes(tensor.shape.begin(), tensor.shape.end());
  arrays::NdArray data{arrays::DataType::of(tensor.dtype), sizes,
                       arrays::dense_strides(sizes, dtype_size(tensor.dtype)), tensor.buffer};
  if (tensor.dtype != dtype()) data = data.copy_as(arrays::DataType::of(dtype()));
  data.dtype = view_->dtype();
  return public_future(view_->write(data));
}

WriteFuture Array::write_strings(const std::vector<std::string>& strings) const {
  const arrays::DataType& dtype = view_->dtype();
  require_strings(dtype);
  const arrays::Indices sizes = strings.size() == 1 ? arrays::Indices() : shape();
  if (std::ssize(strings) != arrays::checked_product(sizes)) {
    throw InvalidArgumentError(fmt::format("write_strings: {} strings do not fill the shape {}",
                                           strings.size(), arrays::list_text(sizes)));
  }
  arrays::NdArray data = arrays::NdArray::allocate(arrays::DataType::named("string"), sizes);
  arrays::fill_with_texts(data, [&](std::size_t i) {
    const bool is_json = dtype.kind == arrays::DataType::Kind::json;
    return is_json ? dump_json(parse_json(strings[i])) : strings[i];
  });
  // This checks that they are UTF-8.
  if (dtype.kind == arrays::DataType::Kind::text) data = data.copy_as(dtype);
  if (dtype.kind == arrays::DataType::Kind::utf32) {
    data = arrays::NdArray::from_json(dtype, data.to_json());
  }
  data.dtype = dtype;
  return public_future(view_->write(data));
}

WriteFuture Array::write(const Array& source) const {
  return public_future(view_->write(*source.view_));
}

Array Array::resize(const std::vector<std::int64_t>& shape) const {
  const arrays::Indices lowest = origin();
  if (shape.size() != lowest.size()) {
    throw InvalidArgumentError("resize: the shape must have a size for each dimension");
  }
  std::vector<std::optional<arrays::Index>> ends(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == view_->domain()[i].bounds.size()) continue;
    ends[i] = arrays::checked_affine(lowest[i], 1, shape[i]);
  }
  const auto resize = [view = view_, ends](const FutureState&) {
    return std::any(view->resize(decltype(ends)(ends.size()), ends, {}));
  };
  const Future<arrays::Array> resized(arrays::OrderedChange(view_->resize_claims()).start(resize));
  track_write(resized.state());
  return Array(resized.get());
}

std::string Array::attributes() const { return dump_json(arrays::read_attributes(*view_)); }

void Array::set_attributes(const std::string& json) const {
  arrays::change_attributes(*view_, parse_attributes(json), {});
}

ArrayGroup::ArrayGroup(arrays::Group group)
    : group_(std::make_shared<arrays::Group>(std::move(group))) {}

ArrayGroup ArrayGroup::open(const std::string& url) {
  return ArrayGroup(arrays::Group::open(arrays::KvStore::open(url, nullptr), "auto", false));
}

ArrayGroup ArrayGroup::create(const std::string& url, const std::string& format) {
  return ArrayGroup(arrays::Group::open(arrays::KvStore::open(url, nullptr), format, true));
}

std::vector<std::string> ArrayGroup::members() const { return group_->members(); }

bool ArrayGroup::has_array(const std::string& name) const {
  return group_->kind_of(name) == arrays::NodeKind::array;
}

bool ArrayGroup::has_group(const std::string& name) const {
  return group_->kind_of(name) == arrays::NodeKind::group;
}

Array ArrayGroup::open_array(const std::string& name, Array::Access access) const {
  return Array(group_->open_array(name, Json::object(),
                                  {.read = true, .write = access == Array::Access::read_write}));
}

ArrayGroup ArrayGroup::open_group(const std::string& name) const {
  return ArrayGroup(group_->open_group(name, false));
}

Array ArrayGroup::create_array(const std::string& name, const CreateOptions& options) const {
  return Array(group_->open_array(name, creating_spec(options), {}));
}

ArrayGroup ArrayGroup::create_group(const std::string& name) const {
  return ArrayGroup(group_->open_group(name, true));
}

std::string ArrayGroup::attributes() const { return dump_json(group_->attributes()); }

void ArrayGroup::set_attributes(const std::string& json) const {
  group_->change_attributes(parse_attributes(json), {});
}

void ArrayGroup::consolidate() const { group_->consolidate(); }

ArrayGroup ArrayGroup::with_transaction(const ArrayTransaction& transaction) const {
  check_rebinding(group_->folder().transaction);
  return ArrayGroup(group_->with_transaction(transaction.held_));
}

}  // namespace einkorn
