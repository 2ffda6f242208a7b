#include "einkorn/checkpoint/failure.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/json/members.h"

namespace einkorn::checkpoint {
namespace {

// Any other kind is one host's own trouble, and reaches the others as an IoError.
constexpr ErrorKind shared_kinds[] = {ErrorKind::timeout, ErrorKind::conflict,
                                      ErrorKind::already_exists, ErrorKind::invalid_argument};

}  // namespace

Json describe_failure(int host) {
  try {
    throw;
  } catch (const std::exception& error) {
    const auto* typed = dynamic_cast<const Error*>(&error);
    return {{"failure", error.what()},
            {"host", host},
            {"kind", error_name(typed != nullptr ? typed->kind() : ErrorKind::io)}};
  }
}

void throw_if_failure(const Json& report) {
  if (!report.contains("failure")) return;
  const auto* kind = std::ranges::find(shared_kinds, string_member(report, "kind", ""), error_name);
  throw_error(kind != std::end(shared_kinds) ? *kind : ErrorKind::io,
              fmt::format("host {} reports: {}", dump_json(member(report, "host")),
                          string_member(report, "failure", "")));
}

void try_to(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

}  // namespace einkorn::checkpoint
