#include "einkorn/codec/integers.h"

#include <fmt/core.h>

#include <utility>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

[[noreturn]] void refuse_integer(const std::string& value, DType dtype) {
  throw InvalidArgumentError(fmt::format("{} does not fit {}", value, dtype_name(dtype)));
}

template <typename From, typename To>
void convert_all(const From* in, To* out, std::int64_t count, DType to) {
  From misfits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    misfits |= static_cast<From>(!std::in_range<To>(in[i]));
    out[i] = static_cast<To>(in[i]);  // NOLINT(bugprone-signed-char-misuse)
  }
  if (misfits == 0) return;
  for (std::int64_t i = 0; i < count; ++i) {
    if (!std::in_range<To>(in[i])) refuse_integer(std::to_string(in[i]), to);
  }
}

}  // namespace

void convert_integers(DType from, const void* in, DType to, void* out, std::int64_t count) {
  with_integer_type(from, [&]<typename From>(From) {
    with_integer_type(to, [&]<typename To>(To) {
      convert_all(static_cast<const From*>(in), static_cast<To*>(out), count, to);
    });
  });
}

}  // namespace einkorn
