#include "einkorn/base/blame.h"

namespace einkorn {

Blame blame_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
    case ErrorKind::wrong_type:
    case ErrorKind::missing_key:
    case ErrorKind::out_of_range:
    case ErrorKind::limit_exceeded:
    case ErrorKind::unsupported:
      return Blame::element;
    case ErrorKind::corrupt_data:
      return Blame::damage;
    case ErrorKind::io:
    case ErrorKind::timeout:
    case ErrorKind::permission_denied:
      return Blame::outage;
    default:
      return Blame::job;
  }
}

Blame blame_for(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InterpreterError& interpreter) {
    return interpreter.blame;
  } catch (const Error& own) {
    return blame_for(own.kind());
  } catch (const std::exception&) {
    return Blame::job;
  }
}

}  // namespace einkorn
