#include "einkorn/pipeline/core/item.h"

#include <fmt/core.h>

#include "einkorn/base/blame.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {

// Errors are shared between items and threads, so this makes a new one.
std::exception_ptr annotated(const std::exception_ptr& error, const std::string& for_message,
                             const std::string& for_note, const char* joint) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& own) {
    try {
      const bool known = std::string_view(own.what()).find(for_note) != std::string_view::npos;
      throw_error(own.kind(), own.what() + (known ? "" : for_message));
    } catch (const Error&) {
      return std::current_exception();
    }
  } catch (const InterpreterError& interpreter) {
    InterpreterError noted = interpreter;
    noted.note += noted.note.empty() ? for_note : joint + for_note;
    return std::make_exception_ptr(noted);
  } catch (const std::exception&) {
    return error;
  }
}

Item Item::clone() const {
  Item copy;
  copy.index = index;
  copy.value = value;
  copy.error = error;
  copy.origin = origin;
  copy.slot = slot;
  if (metadata) copy.metadata = std::make_unique<RecordMetadata>(*metadata);
  copy.rows = rows;
  copy.dropped_by = dropped_by;
  copy.extent = extent;
  return copy;
}

void Item::fail(const std::exception_ptr& cause, std::string_view stage) {
  value = {};
  error = annotated(cause, fmt::format(" (index {})", index),
                    fmt::format("{} at index {}", stage, index));
}

bool Item::may_be_ignored() const {
  const Blame blame = blame_for(error);
  return blame == Blame::damage || (blame == Blame::element && extent != ErrorExtent::rest);
}

void Item::locate_error() {
  if (!error || origin.source == nullptr) return;
  const std::string place = origin.source->locate(origin.record);
  origin = {};
  if (!place.empty()) error = annotated(error, ", in " + place, place);
}

}  // namespace einkorn
