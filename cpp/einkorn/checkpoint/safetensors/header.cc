#include "einkorn/checkpoint/safetensors/header.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "einkorn/codec/bytes.h"

namespace einkorn::checkpoint::safetensors {
namespace {

using NamedType = std::pair<std::string_view, DType>;
constexpr NamedType named_types[] = {{"BOOL", DType::boolean},
                                     {"U8", DType::uint8},
                                     {"U16", DType::uint16},
                                     {"U32", DType::uint32},
                                     {"U64", DType::uint64},
                                     {"I8", DType::int8},
                                     {"I16", DType::int16},
                                     {"I32", DType::int32},
                                     {"I64", DType::int64},
                                     {"F16", DType::float16},
                                     {"BF16", DType::bfloat16},
                                     {"F32", DType::float32},
                                     {"F64", DType::float64},
                                     {"C64", DType::complex64},
                                     {"F8_E4M3", DType::float8_e4m3fn},
                                     {"F8_E5M2", DType::float8_e5m2},
                                     {"F8_E4M3FNUZ", DType::float8_e4m3fnuz},
                                     {"F8_E5M2FNUZ", DType::float8_e5m2fnuz},
                                     {"F8_E8M0", DType::float8_e8m0fnu},
                                     {"F4", DType::float4_e2m1fn}};

// It sees each name as it comes, where a parsed object would hide one that comes twice.
class HeaderParser final : public JsonEvents {
 public:
  Header header;

  void on_open(bool is_object) override {
    const bool is_list = depth_ == 2 && (field_ == "shape" || field_ == "data_offsets");
    if (depth_ < 2 ? !is_object : is_metadata() || (is_known_field() && (is_object || !is_list)))
      refuse_form();
    if (++depth_ > max_json_depth) refuse("is nested too deeply");
    if (depth_ != 2) return;
    fields_.clear();
    tensor_ = {name_};
    offsets_.clear();
  }

  void on_name(std::string name) override {
    if (depth_ > 2) return;
    if (!(depth_ == 1 ? names_.insert(name).second : fields_.insert(name).second)) {
      throw CorruptDataError(fmt::format("its header has the name {} twice", quote(name, 400)));
    }
    (depth_ == 1 ? name_ : field_) = std::move(name);
  }

  void on_scalar(Json value) override {
    if (depth_ < 2) {
      if (depth_ == 0 || !is_metadata() || !value.is_null()) refuse_form();
    } else if (is_metadata()) {
      if (!value.is_string()) refuse("holds something other than strings");
      header.metadata[field_] = std::move(value);
    } else if (field_ == "dtype") {
      tensor_.dtype = dtype_named(value);
    } else if (is_known_field()) {
      if (depth_ != 3 || !value.is_number_unsigned() ||
          value.get<std::uint64_t>() >= arrays::infinity) {
        refuse("has a size or an offset that is no natural number, or is far too large");
      }
      Indices& list = field_ == "shape" ? tensor_.shape : offsets_;
      list.push_back(value.get<Index>());
      if (offsets_.size() > 2) refuse_form();
      if (list.size() <= arrays::max_rank) return;
      throw LimitExceededError(
          fmt::format("{} has more than {} dimensions", quote(name_, 400), arrays::max_rank));
    }
  }

  void on_close(bool /*is_object*/) override {
    if (depth_-- != 2 || is_metadata()) return;
    if (!fields_.contains("dtype") || !fields_.contains("shape") || offsets_.size() != 2)
      refuse_form();
    std::uint64_t bytes = 0;
    try {
      bytes = tensor_.bytes();
    } catch (const Error& error) {
      refuse(fmt::format("cannot be stored: {}", error.what()));
    }
    if (std::cmp_not_equal(offsets_[1] - offsets_[0], bytes)) {
      refuse(fmt::format("has {} bytes, and its shape and dtype need {}", offsets_[1] - offsets_[0],
                         bytes));
    }
    tensor_.offset = offsets_[0];
    header.tensors.push_back(std::move(tensor_));
  }

  void on_error(std::string_view why) override {
    throw CorruptDataError(
        fmt::format("its header is not JSON:{}", why.substr(why.find(']') + 1, 200)));
  }

 private:
  bool is_metadata() const { return name_ == metadata_name; }
  bool is_known_field() const {
    return field_ == "dtype" || field_ == "shape" || field_ == "data_offsets";
  }

  DType dtype_named(const Json& value) const {
    if (!value.is_string()) refuse_form();
    const auto* found = std::ranges::find(named_types, value.text(), &NamedType::first);
    if (found != std::end(named_types)) return found->second;
    throw_error(value.text().starts_with("F6_") ? ErrorKind::unsupported : ErrorKind::corrupt_data,
                fmt::format("{} has the dtype {}, which is not supported", quote(name_, 400),
                            quote(value.text())));
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw CorruptDataError(
        fmt::format("{} {}", depth_ == 0 ? "its header" : quote(name_, 400), why));
  }

  [[noreturn]] void refuse_form() const {
    if (depth_ == 0) refuse("is no JSON object");
    refuse(is_metadata() ? "is no object of strings"
                         : "is no object with a dtype, a shape and two data_offsets");
  }

  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::unordered_set<std::string> names_;
  std::set<std::string> fields_;
  TensorEntry tensor_;
  Indices offsets_;
};

void check_ranges(const std::vector<TensorEntry>& tensors, std::uint64_t data_bytes) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> ranges;
  for (const TensorEntry& tensor : tensors)
    ranges.emplace_back(tensor.offset, tensor.bytes(), tensor.name);
  std::ranges::sort(ranges);
  std::uint64_t end = 0;
  for (const auto& [offset, bytes, name] : ranges) {
    if (offset != end) {
      throw CorruptDataError(
          fmt::format("{} {}", quote(name, 400),
                      offset < end ? "overlaps another tensor" : "has a gap before it"));
    }
    end += bytes;
  }
  if (end == data_bytes) return;
  throw CorruptDataError(
      fmt::format("it {}: its header describes {} bytes of tensors, and {} follow",
                  end > data_bytes ? "is cut short" : "goes on past its end", end, data_bytes));
}

}  // namespace

std::uint64_t TensorEntry::bytes() const {
  // An empty tensor's other sides must be possible too.
  Indices sides = shape;
  const bool is_empty = std::erase(sides, 0) > 0;
  const Index whole = arrays::checked_product(sides, static_cast<Index>(dtype_size(dtype)));
  if (is_empty) return 0;
  if (is_packed() && whole % 2 != 0) {
    throw InvalidArgumentError("it has an odd number of 4-bit elements, which fill no whole bytes");
  }
  return is_packed() ? whole / 2 : whole;
}

bool begins_header(std::string_view start, std::uint64_t file_size) {
  if (start.size() < 10) return false;
  const auto size = load_little<std::uint64_t>(start.data());
  return size <= std::min(max_header_bytes, file_size - 8) && start.substr(8, 2) == "{\"";
}

Header read_header(const Object& file) {
  if (file.size() < 8) throw CorruptDataError(fmt::format("it has only {} bytes", file.size()));
  const Buffer start = file.read(0, 8);
  const auto size = load_little<std::uint64_t>(start.data());
  if (start.view() == "version ")
    throw CorruptDataError("it is a pointer of Git LFS; run `git lfs pull`");
  if (size > max_header_bytes) {
    throw CorruptDataError(
        fmt::format("its header claims {} bytes, and the limit is {} (it begins {})", size,
                    max_header_bytes, quote(start.view())));
  }
  const Buffer text = file.read(8, size);
  HeaderParser parser;
  const char* reached = nullptr;
  scan_json(text.view(), parser, reached);
  parser.header.size = 8 + size;
  check_ranges(parser.header.tensors, file.size() - parser.header.size);
  return std::move(parser.header);
}

bool has_dtype(DType dtype) {
  return std::ranges::count(named_types, dtype, &NamedType::second) > 0;
}

std::string lay_out(std::vector<TensorEntry>& tensors, const Json& metadata) {
  std::uint64_t end = 0;
  for (const std::size_t width : {8, 4, 2, 1}) {
    for (TensorEntry& tensor : tensors) {
      if (dtype_size(tensor.dtype) == width) end = (tensor.offset = end) + tensor.bytes();
    }
  }
  // The names keep the tree's order.
  std::string text = fmt::format(R"({{"{}":{})", metadata_name, dump_strict_json(metadata));
  for (const TensorEntry& tensor : tensors) {
    text += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                        dump_strict_json(tensor.name),
                        std::ranges::find(named_types, tensor.dtype, &NamedType::second)->first,
                        dump_json(tensor.shape), tensor.offset, tensor.offset + tensor.bytes());
  }
  text += '}';
  text.append(-text.size() % 8, ' ');
  if (text.size() > max_header_bytes) {
    throw LimitExceededError(fmt::format("a file's header would have {} bytes, and the limit is {}",
                                         text.size(), max_header_bytes));
  }
  std::string header;
  append_little<std::uint64_t>(header, text.size());
  return header + text;
}

}  // namespace einkorn::checkpoint::safetensors
