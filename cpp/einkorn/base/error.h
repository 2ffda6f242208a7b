// The typed exceptions that einkorn throws. They cross threads as std::exception_ptr.
//
// A message names the operation, the value and the place, and what to do if that is known.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace einkorn {

enum class ErrorKind : std::uint8_t {
  invalid_argument,  // A wrong value.
  wrong_type,        // A value of the wrong type.
  missing_key,       // A dict lacks a key.
  out_of_range,      // An index outside its bounds.
  not_found,         // No such file or object.
  already_exists,
  permission_denied,
  corrupt_data,    // Stored or encoded data is cut or damaged.
  limit_exceeded,  // Input is past a stated limit.
  unsupported,
  io,
  conflict,  // Another writer came first.
  timeout,
  cancelled,
  worker,  // A worker process died or could not start.
  // A write may or may not have landed.
  unknown_outcome,
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string_view message);

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override;

 private:
  ErrorKind kind_;
  std::string message_;
};

template <ErrorKind Kind>
class TypedError : public Error {
 public:
  explicit TypedError(std::string_view message) : Error(Kind, message) {}
};

using InvalidArgumentError = TypedError<ErrorKind::invalid_argument>;
using WrongTypeError = TypedError<ErrorKind::wrong_type>;
using MissingKeyError = TypedError<ErrorKind::missing_key>;
using OutOfRangeError = TypedError<ErrorKind::out_of_range>;
using NotFoundError = TypedError<ErrorKind::not_found>;
using AlreadyExistsError = TypedError<ErrorKind::already_exists>;
using PermissionDeniedError = TypedError<ErrorKind::permission_denied>;
using CorruptDataError = TypedError<ErrorKind::corrupt_data>;
using LimitExceededError = TypedError<ErrorKind::limit_exceeded>;
using UnsupportedError = TypedError<ErrorKind::unsupported>;
using IoError = TypedError<ErrorKind::io>;
using ConflictError = TypedError<ErrorKind::conflict>;
using TimeoutError = TypedError<ErrorKind::timeout>;
using CancelledError = TypedError<ErrorKind::cancelled>;
using WorkerError = TypedError<ErrorKind::worker>;
using UnknownOutcomeError = TypedError<ErrorKind::unknown_outcome>;

// The name of the kind's class, in C++ and in Python: "CorruptDataError".
std::string_view error_name(ErrorKind kind);

// Throws the TypedError of `kind`. Use it to say more: throw_error(e.kind(), place + e.what()).
[[noreturn]] void throw_error(ErrorKind kind, std::string message);

// Call this in `catch (...)` in place of std::current_exception(). An interpreter that is shutting
// down ends other threads by unwinding them, and swallowing that would abort the process; such a
// thread sleeps here until the process ends.
std::exception_ptr capture_error();

// Bytes as they may appear in a message: quoted, escaped, and cut after `limit`.
std::string quote(std::string_view bytes, std::size_t limit = 80);

}  // namespace einkorn
