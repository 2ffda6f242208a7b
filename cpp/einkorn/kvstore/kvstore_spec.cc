#include "einkorn/kvstore/kvstore_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/kvstore/cloud_options.h"
#include "einkorn/kvstore/kvstore.h"
#include "einkorn/store/drivers/http_store.h"
#include "einkorn/store/gcs/gcs_store.h"
#include "einkorn/store/network/remote_store.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/url.h"

namespace einkorn::arrays {
namespace {

// The members that a driver adds to "driver", "path" and the context's.
const std::vector<std::string>& kvstore_members(const std::string& driver) {
  const auto& members = made_once([] {
    return new std::map<std::string, std::vector<std::string>>{
        {"file", {}},
        {"memory", {"atomic"}},
        {"http", {"base_url", "headers"}},
        {"gcs", {"bucket", "endpoint"}},
        {"s3",
         {"bucket", "endpoint", "aws_region", "addressing_style", "host_header", "requester_pays",
          "use_conditional_write"}}};
  });
  const auto found = members.find(driver);
  if (found == members.end()) {
    throw UnsupportedError(fmt::format(
        R"(the key-value store {} is not supported; use "file", "memory", "http", "gcs" or "s3")",
        quote(driver)));
  }
  return found->second;
}

// Moves the base URL's path into "path".
void normalize_http_spec(Json& json) {
  const Url base = parse_url(as_string(member(json, "base_url"), "an http kvstore's base_url"));
  if (base.scheme != "http" && base.scheme != "https") {
    throw InvalidArgumentError("an http kvstore's base_url must begin with http:// or https://");
  }
  const std::string path = string_member(json, "path", "");
  if (path.starts_with('/') && base.path.size() > 1) {
    throw InvalidArgumentError(fmt::format(
        "the path {} is absolute, and the base URL {} has one too", quote(path), format_url(base)));
  }
  json["base_url"] = base.place;
  json["path"] = join_path(base.path.empty() && !path.empty() ? "/" : base.path, path);
  const Json headers = member(json, "headers");
  json.erase("headers");
  const auto is_text = [](const Json& header) { return header.is_string(); };
  if (!headers.is_null() && !(headers.is_array() && std::ranges::all_of(headers, is_text))) {
    throw InvalidArgumentError("an http kvstore's headers must be a list of strings");
  }
  for (const Json& header : headers) {
    json["headers"].push_back(network::conceal_header(header.get<std::string>()));
  }
}

void check_bucket_spec(const Json& json) {
  network::check_bucket_name(as_string(member(json, "bucket"), "a kvstore's bucket"));
  const std::string endpoint = parse_s3_spec(json).endpoint;
  if (!endpoint.empty()) network::checked_endpoint(endpoint, "a kvstore's endpoint", "https");
}

StorePtr make_remote_store(const Json& json, const std::string& driver, const Context& context) {
  const network::RequestOptions requests = context.request_options(driver);
  if (driver == "http") {
    return make_http_store(
        {json["base_url"], json.value("headers", std::vector<std::string>()), requests});
  }
  if (driver == "gcs") {
    return make_gcs_store({json["bucket"],
                           string_member(context.options("gcs_user_project"), "project_id", ""),
                           string_member(json, "endpoint", ""), requests});
  }
  S3Options options = parse_s3_spec(json);
  options.credentials = parse_aws_credentials(context.options("aws_credentials"), "");
  options.requests = requests;
  return make_s3_store(options);
}

}  // namespace

Json kvstore_spec_of_url(std::string_view text) {
  const Url url = parse_url(text);
  Json json = {{"driver", url.scheme}, {"path", url.path}};
  if (url.scheme == "gs" || url.scheme == "s3") json["bucket"] = url.place;
  if (url.scheme == "gs") json["driver"] = "gcs";
  if (url.scheme.starts_with("http")) json.update({{"driver", "http"}, {"base_url", url.place}});
  return json;
}

Json normalize_kvstore_spec(const Json& spec) {
  Json json = spec;
  if (spec.is_string()) {
    const std::string text = spec;
    if (const std::size_t bar = text.find('|'); bar != std::string::npos) {
      throw UnsupportedError(
          fmt::format("{}: key-value store adapters are not supported", quote(text.substr(bar))));
    }
    json = kvstore_spec_of_url(text);
  }
  require_object(json, "a kvstore");
  const std::string driver = as_string(member(json, "driver"), "a kvstore's driver");
  const std::vector<std::string>& own = kvstore_members(driver);
  for (const auto& item : json.items()) {
    const std::string& key = item.key();
    if (key != "driver" && key != "path" && key != "context" && !Context::is_resource_name(key) &&
        std::ranges::count(own, key) == 0) {
      throw InvalidArgumentError(fmt::format("a {} kvstore has no member {}", driver, quote(key)));
    }
  }
  if (driver == "http") normalize_http_spec(json);
  if (driver == "gcs" || driver == "s3") check_bucket_spec(json);
  if (string_member(json, "path", "").empty()) json.erase("path");
  return json;
}

Json kvstore_spec_without_context(const Json& normalized) {
  Json json = Json::object();
  for (const auto& [key, value] : normalized.items()) {
    if (key != "context" && !Context::is_resource_name(key)) json[key] = value;
  }
  return json;
}

Json kvstore_spec_with_defaults(Json normalized) {
  const std::string driver = string_member(normalized, "driver", "");
  Json defaults = {{"context", Json::object()}, {"path", ""}};
  const auto name_resources = [&](std::initializer_list<std::string> names) {
    for (const std::string& name : names) defaults[name] = name;
  };
  if (driver == "memory") {
    defaults["atomic"] = true;
    name_resources({"memory_key_value_store"});
  } else if (driver == "file") {
    name_resources({"file_io_concurrency", "file_io_locking", "file_io_mode", "file_io_retries",
                    "file_io_sync"});
  } else {
    name_resources(
        {"data_copy_concurrency", driver + "_request_concurrency", driver + "_request_retries"});
  }
  if (driver == "http") defaults["headers"] = Json::array();
  if (driver == "gcs") name_resources({"gcs_user_project"});
  if (driver == "s3") {
    defaults.update({{"aws_region", ""}, {"requester_pays", false}});
    name_resources({"aws_credentials"});
  }
  for (const auto& [name, value] : defaults.items()) normalized.emplace(name, value);
  return normalized;
}

std::string kvstore_url(const Json& normalized) {
  const std::string driver = string_member(normalized, "driver", "");
  return format_url({driver == "gcs" ? "gs" : driver, string_member(normalized, "path", ""),
                     string_member(normalized, driver == "http" ? "base_url" : "bucket", "")});
}

KvStore KvStore::open(const Json& spec, ContextPtr context) {
  const Json json = normalize_kvstore_spec(spec);
  context = Context::for_spec(json, std::move(context));
  const std::string driver = string_member(json, "driver", "");
  const std::string path = string_member(json, "path", "");
  // Otherwise a forgotten path would create an array in the current folder, or delete that.
  if (driver == "file" && path.empty()) throw InvalidArgumentError("a file kvstore needs a path");
  if (driver == "file") return {context->store(driver), absolute_path(path), context};
  if (driver == "memory") return {context->store(driver), path, context};
  Json place = Json::object();
  for (const std::string& key : kvstore_members(driver)) {
    if (json.contains(key)) place[key] = json[key];
  }
  if (driver == "http") context = Context::with_concealed(dump_json(place), context);
  return {make_remote_store(json, driver, *context), path, context, share_json(place)};
}

Json KvStore::spec() const {
  Json json = place ? *place : Json::object();
  json["driver"] = store->scheme();
  if (!path.empty()) json["path"] = path;
  return json;
}

}  // namespace einkorn::arrays
