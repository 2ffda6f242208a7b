#include "einkorn/pipeline/order/seed_walk.h"

#include "einkorn/base/error.h"

namespace einkorn {

Seed Seed::of(const Element& value) {
  const auto* digits = value.get<String>();
  return digits != nullptr ? parse(digits->buffer.view())
                           : parse(std::to_string(*value.get<std::int64_t>()));
}

Seed Seed::parse(std::string_view digits) {
  constexpr std::size_t most_digits = 1000;
  if (digits.empty() || digits.size() > most_digits || (digits[0] == '0' && digits.size() > 1) ||
      digits.find_first_not_of("0123456789") != std::string_view::npos) {
    throw InvalidArgumentError("a seed must be a non-negative integer, but is " + quote(digits));
  }
  SeedWords words{0};
  for (const char digit : digits) {
    std::uint64_t carry = digit - '0';
    for (std::uint32_t& word : words) {
      carry += std::uint64_t{word} * 10;
      word = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    if (carry != 0) words.push_back(static_cast<std::uint32_t>(carry));
  }
  return {std::move(words), std::string(digits)};
}

}  // namespace einkorn
