// What the searches for Google's and Amazon's credentials share. No message here shows a secret.
#pragma once

#include <optional>
#include <string>

#include "einkorn/json/members.h"
#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/message.h"

namespace einkorn::network {

// Nothing if there is no such file.
std::optional<std::string> read_optional_file(const std::string& path);
std::string read_required_file(const std::string& path);

// `source` says where the text is from.
Json parse_secret_json(std::string_view text, const std::string& source);
// Empty if the member is absent, or is no string.
std::string text_member(const Json& object, const char* name);
std::string required_member(const Json& object, const char* name, const std::string& source);

// The seconds since 1970 of a time such as "2030-01-02T03:04:05Z".
double parse_timestamp(const std::string& text, const std::string& source);
// The reverse, in UTC and in a form of strftime's.
std::string format_timestamp(double time, const char* form);

// A POST of `fields` as a form.
Request form_request(std::string url, const Fields& fields);
// Returns the body. The request is retried, and a refusal is a PermissionDeniedError.
std::string ask_for_credentials(const EnvironmentPtr& environment, Request request);
// One short try at a service that most machines lack. Nothing if nothing answers.
std::optional<Response> probe_metadata_service(const EnvironmentPtr& environment, Request request,
                                               double seconds);

}  // namespace einkorn::network
