#include "einkorn/array/formats/element_filters.h"

#include <fmt/core.h>

#include <cmath>
#include <functional>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/formats/numpy_types.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"

namespace einkorn::arrays {
namespace {

// Numbers in this machine's byte order, which a step may change in place.
struct Numbers {
  std::size_t count() const { return bytes.size() / dtype_size(dtype); }

  Numbers as(DType other) const {
    if (other == dtype) return *this;
    Numbers result{other, Buffer::allocate(count() * dtype_size(other))};
    convert_numbers(dtype, bytes.data(), other, result.bytes.data(), count());
    return result;
  }

  template <typename T, typename Change>
  void change_each(Change change) const {
    for (T& value : std::span(reinterpret_cast<T*>(bytes.data()), count())) {
      value = static_cast<T>(change(value));
    }
  }

  // In NumPy's arithmetic: float32 stays so, and anything else becomes float64.
  template <typename Change>
  Numbers computed(Change change) const {
    Numbers result = as(dtype == DType::float32 ? dtype : DType::float64);
    dtype == DType::float32 ? result.change_each<float>(change)
                            : result.change_each<double>(change);
    return result;
  }

  // Calls visit(T{}) with the unsigned type of an element's size.
  template <typename Visit>
  void visit_bits(Visit visit) const {
    const std::size_t size = dtype_size(dtype);
    if (size == 1) visit(std::uint8_t{});
    if (size == 2) visit(std::uint16_t{});
    if (size == 4) visit(std::uint32_t{});
    if (size == 8) visit(std::uint64_t{});
  }

  DType dtype;
  Buffer bytes;
};

// Each step's result is then converted to the type on its other side.
class ElementFilter final : public Codec {
 public:
  using Step = std::function<Numbers(const Numbers&)>;

  ElementFilter(NumpyType plain, NumpyType stored, Step encode, Step decode)
      : plain_(std::move(plain)),
        stored_(std::move(stored)),
        encode_(std::move(encode)),
        decode_(std::move(decode)) {}

  std::size_t encoded_bound(std::size_t size) const override {
    return size / plain_.dtype.size * stored_.dtype.size;
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    return run(plain, plain_, encode_, stored_, out);
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    if (encoded.size() % stored_.dtype.size != 0) {
      throw CorruptDataError("it ends in the middle of an element");
    }
    if (encoded.size() / stored_.dtype.size * plain_.dtype.size > out.size()) return std::nullopt;
    return run(encoded, stored_, decode_, plain_, out);
  }

 private:
  static std::size_t run(std::string_view input, const NumpyType& from, const Step& step,
                         const NumpyType& to, std::span<std::uint8_t> out) {
    const Buffer copy = Buffer::copy_of(input);
    if (from.big_endian) swap_bytes(copy.data(), copy.data(), copy.size(), from.dtype.size);
    const Numbers given{from.dtype.number, copy};
    const Numbers result = step ? step(given) : given;
    const std::size_t size = result.count() * to.dtype.size;
    convert_numbers(result.dtype, result.bytes.data(), to.dtype.number, out.data(), result.count());
    if (to.big_endian) swap_bytes(out.data(), out.data(), size, to.dtype.size);
    return size;
  }

  NumpyType plain_;
  NumpyType stored_;
  Step encode_;
  Step decode_;
};

// Eight booleans a byte, from the high bit down, after a byte that counts the unused bits.
class PackBits final : public Codec {
 public:
  std::size_t encoded_bound(std::size_t size) const override { return 1 + (size + 7) / 8; }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const std::size_t size = encoded_bound(plain.size());
    std::fill_n(out.data(), size, 0);
    out[0] = static_cast<std::uint8_t>(-plain.size() % 8);
    for (std::size_t i = 0; i < plain.size(); ++i) {
      if (plain[i] != 0) out[1 + i / 8] |= 128U >> i % 8;
    }
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    ByteReader reader(encoded);
    const std::size_t unused = reader.little<std::uint8_t>();
    const std::string_view bits = reader.rest();
    if (unused > std::min<std::size_t>(7, 8 * bits.size())) {
      throw CorruptDataError("its count of unused bits is wrong");
    }
    const std::size_t count = 8 * bits.size() - unused;
    if (count > out.size()) return std::nullopt;
    for (std::size_t i = 0; i < count; ++i) out[i] = bits[i / 8] >> (7 - i % 8) & 1;
    return count;
  }
};

// The first element and then the differences, or with `sums` the reverse.
Numbers scan_differences(const Numbers& numbers, bool sums) {
  const auto scan = [&]<typename T>(T previous) {
    numbers.change_each<T>([&](T value) {
      const auto result = static_cast<T>(sums ? previous + value : value - previous);
      previous = sums ? result : value;
      return result;
    });
  };
  if (numbers.dtype == DType::float32) scan(0.0F);
  if (numbers.dtype == DType::float64) scan(0.0);
  if (is_integer(numbers.dtype)) numbers.visit_bits(scan);
  return numbers;
}

// To the nearest, and a half to the even.
Numbers round_off_bits(const Numbers& numbers, int dropped) {
  numbers.visit_bits([&]<typename T>(T) {
    const std::uint64_t unit = std::uint64_t{1} << dropped;
    numbers.change_each<T>(
        [&](std::uint64_t bits) { return (bits + (bits >> dropped & 1) + unit / 2 - 1) & -unit; });
  });
  return numbers;
}

NumpyType filter_type(const std::string& id, const Json& name) {
  NumpyType type = NumpyType::parse(as_string(name, fmt::format("the {} filter's dtype", id)));
  const DType number = type.dtype.number;
  const bool only_converts = id == "astype" || id == "quantize";
  if (!type.dtype.is_number() || type.dtype.is_complex() ||
      !(is_integer(number) || number == DType::float32 || number == DType::float64 ||
        only_converts)) {
    throw UnsupportedError(
        fmt::format("the {} filter is not supported for {}", id, type.dtype.name));
  }
  return type;
}

double filter_number(const Json& parameters, const char* name) {
  const Json& value = member(parameters, name);
  if (!value.is_number()) refuse_json(name, value, "a number");
  return value.get<double>();
}

CodecPtr make_bit_round(const Json& parameters, std::size_t size) {
  if (size != 2 && size != 4 && size != 8) {
    throw UnsupportedError("the bitround filter needs floats of 16, 32 or 64 bits");
  }
  const NumpyType type = NumpyType::parse(fmt::format("<u{}", size));
  const int mantissa = size == 2 ? 10 : (size == 4 ? 23 : 52);
  const auto dropped = static_cast<int>(
      mantissa - as_integer(member(parameters, "keepbits"), "keepbits", 0, mantissa));
  return std::make_shared<ElementFilter>(
      type, type,
      [dropped](const Numbers& it) { return dropped > 0 ? round_off_bits(it, dropped) : it; },
      nullptr);
}

}  // namespace

bool names_element_filter(std::string_view id) {
  return id == "astype" || id == "bitround" || id == "delta" || id == "fixedscaleoffset" ||
         id == "packbits" || id == "quantize";
}

CodecPtr make_element_filter(const std::string& id, const Json& parameters,
                             std::size_t& element_size) {
  if (id == "packbits") return std::make_shared<PackBits>();
  if (id == "bitround") return make_bit_round(parameters, element_size);
  const NumpyType plain =
      filter_type(id, member(parameters, id == "astype" ? "decode_dtype" : "dtype"));
  const Json& stored_name = member(parameters, id == "astype" ? "encode_dtype" : "astype");
  const NumpyType stored = stored_name.is_null() ? plain : filter_type(id, stored_name);
  element_size = stored.dtype.size;

  ElementFilter::Step encode;
  ElementFilter::Step decode;
  if (id == "delta") {
    encode = [](const Numbers& it) { return scan_differences(it, false); };
    decode = [to = plain.dtype.number](const Numbers& it) {
      return scan_differences(it.as(to), true);
    };
  } else if (id == "fixedscaleoffset") {
    const double offset = filter_number(parameters, "offset");
    const double scale = filter_number(parameters, "scale");
    encode = [=](const Numbers& it) {
      return it.computed(
          [=]<typename T>(T x) { return std::nearbyint((x - T(offset)) * T(scale)); });
    };
    decode = [=](const Numbers& it) {
      return it.computed([=]<typename T>(T x) { return x / T(scale) + T(offset); });
    };
  } else if (id == "quantize") {
    const auto digits = as_integer(member(parameters, "digits"), "digits", -300, 300);
    const double scale = std::exp2(std::ceil(std::log2(std::pow(10.0, digits))));
    encode = [=](const Numbers& it) {
      return it.computed([=]<typename T>(T x) { return std::nearbyint(T(scale) * x) / T(scale); });
    };
  }
  return std::make_shared<ElementFilter>(plain, stored, encode, decode);
}

}  // namespace einkorn::arrays
