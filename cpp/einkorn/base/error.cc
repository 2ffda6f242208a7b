#include "einkorn/base/error.h"

#include <fmt/core.h>

#include <array>

#include "einkorn/base/interpreter.h"

namespace einkorn {
namespace {

struct ErrorClass {
  std::string_view name;
  std::exception_ptr (*make)(std::string);
};

template <typename E>
std::exception_ptr make_error(std::string message) {
  return std::make_exception_ptr(E(std::move(message)));
}

// In the order of ErrorKind.
constexpr std::array<ErrorClass, 16> error_classes{{
    {"InvalidArgumentError", make_error<InvalidArgumentError>},
    {"WrongTypeError", make_error<WrongTypeError>},
    {"MissingKeyError", make_error<MissingKeyError>},
    {"OutOfRangeError", make_error<OutOfRangeError>},
    {"NotFoundError", make_error<NotFoundError>},
    {"AlreadyExistsError", make_error<AlreadyExistsError>},
    {"PermissionDeniedError", make_error<PermissionDeniedError>},
    {"CorruptDataError", make_error<CorruptDataError>},
    {"LimitExceededError", make_error<LimitExceededError>},
    {"UnsupportedError", make_error<UnsupportedError>},
    {"IoError", make_error<IoError>},
    {"ConflictError", make_error<ConflictError>},
    {"TimeoutError", make_error<TimeoutError>},
    {"CancelledError", make_error<CancelledError>},
    {"WorkerError", make_error<WorkerError>},
    {"UnknownOutcomeError", make_error<UnknownOutcomeError>},
}};

}  // namespace

Error::Error(ErrorKind kind, std::string_view message) : kind_(kind), message_(message) {}

const char* Error::what() const noexcept { return message_.c_str(); }

std::string_view error_name(ErrorKind kind) {
  return error_classes.at(static_cast<std::size_t>(kind)).name;
}

void throw_error(ErrorKind kind, std::string message) {
  std::rethrow_exception(error_classes.at(static_cast<std::size_t>(kind)).make(std::move(message)));
}

std::exception_ptr capture_error() {
  auto error = std::current_exception();
  if (!error) sleep_forever();
  return error;
}

std::string quote(std::string_view bytes, std::size_t limit) {
  std::string text = "\"";
  for (const char c : bytes.substr(0, limit)) {
    if (c == '"' || c == '\\') text += '\\';
    const auto byte = static_cast<unsigned char>(c);
    text += byte >= 0x20 && byte < 0x7f ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return text + (bytes.size() > limit ? "...\"" : "\"");
}

}  // namespace einkorn
