#include "einkorn/store/open/remote_resources.h"

#include <cmath>
#include <cstdlib>
#include <map>

#include "einkorn/base/fork.h"
#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {
namespace {

// "1m30s", "250ms" or "inf".
std::optional<double> duration_member(const Json& options, const std::string& name) {
  const auto& units = made_once([] {
    return new std::map<std::string, double>{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3},
                                             {"s", 1},     {"m", 60},    {"h", 3600}};
  });
  const Json& value = member(options, name);
  if (value.is_null()) return std::nullopt;
  if (value == "inf") return HUGE_VAL;
  if (value == "0") return 0;
  std::string text = value.is_string() ? value.text() : "";
  double seconds = 0;
  do {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::size_t end = std::min(text.find_first_of("0123456789.", digits), text.size());
    const auto unit = units.find(text.substr(digits, end - digits));
    if (digits == 0 || unit == units.end()) refuse_json(name, value, R"(a time such as "1.5s")");
    seconds += std::strtod(text.substr(0, digits).c_str(), nullptr) * unit->second;
    text.erase(0, end);
  } while (!text.empty());
  return seconds;
}

double rate_member(const Json& options, const std::string& name) {
  const Json& value = member(options, name);
  if (value.is_null()) return 0;
  if (!value.is_number() || value.get<double>() < 0)
    refuse_json(name, value, "a number of requests a second");
  return value.get<double>();
}

std::shared_ptr<void> make_request_limit(const Json& options, const std::string& name) {
  require_known_members(options, name, {"limit"});
  const Json& limit = member(options, "limit");
  if (limit.is_null() || limit == "shared") return nullptr;
  const std::int64_t requests = std::min<std::int64_t>(as_integer(limit, "limit", 1), 1'000'000);
  return std::make_shared<RequestLimit>(RequestLimit{static_cast<int>(requests)});
}

std::shared_ptr<void> make_rate_limit(const Json& options, const std::string& name) {
  require_known_members(options, name, {"read_rate", "write_rate", "doubling_time"});
  if (options.empty()) return nullptr;
  return std::make_shared<RateLimit>(
      RateLimit{rate_member(options, "read_rate"), rate_member(options, "write_rate"),
                duration_member(options, "doubling_time").value_or(0)});
}

std::shared_ptr<void> make_retries(const Json& options, const std::string& name) {
  require_known_members(options, name,
                        {"max_retries", "initial_delay", "max_delay", "stall_timeout", "deadline"});
  RetryOptions retries{.first_delay = duration_member(options, "initial_delay"),
                       .longest_delay = duration_member(options, "max_delay"),
                       .stall = duration_member(options, "stall_timeout"),
                       .deadline = duration_member(options, "deadline")};
  if (const std::int64_t most = integer_member(options, "max_retries", -1, 0, INT32_MAX);
      most >= 0) {
    retries.most_retries = static_cast<int>(most);
  }
  return std::make_shared<RetryOptions>(retries);
}

}  // namespace

StoreDefinition with_request_resources(StoreDefinition store) {
  store.resources.push_back({store.driver + "_request_concurrency", make_request_limit});
  store.resources.push_back({store.driver + "_request_retries", make_retries});
  if (store.url_form == UrlForm::bucket) {
    store.resources.push_back({.name = "experimental_" + store.driver + "_rate_limiter",
                               .make = make_rate_limit,
                               .is_shown = false});
  }
  store.defaults["data_copy_concurrency"] = "data_copy_concurrency";
  return store;
}

RequestOptions request_options(const StoreArguments& given) {
  const std::string& driver = given.spec["driver"].text();
  const std::string rate = "experimental_" + driver + "_rate_limiter";
  return {.limit = given.context.shared<RequestLimit>(driver + "_request_concurrency"),
          .rate = Context::is_resource_name(rate) ? given.context.shared<RateLimit>(rate) : nullptr,
          .retries = *given.context.shared<RetryOptions>(driver + "_request_retries")};
}

void check_bucket_spec(Json& spec) {
  check_bucket_name(as_string(member(spec, "bucket"), "a kvstore's bucket"));
  const std::string endpoint = string_member(spec, "endpoint", "");
  if (!endpoint.empty()) checked_endpoint(endpoint, "a kvstore's endpoint", "https");
}

}  // namespace einkorn::network
