#include "einkorn/store/gcs/gcs_listing.h"

#include "einkorn/store/gcs/gcs_upload.h"
#include "einkorn/store/network/credential_sources.h"

namespace einkorn::network {

ListPage parse_gcs_page(const Response& response) {
  const Json json = parse_gcs_json(response);
  ListPage page{{}, text_member(json, "nextPageToken")};
  try {
    for (const auto& item : json["items"]) {
      page.keys.push_back(item["name"].text());
    }
    for (const auto& prefix : json["prefixes"]) {
      page.keys.push_back(prefix.text());
    }
  } catch (const JsonTypeError&) {
    throw PassingError("the listing is malformed");
  }
  return page;
}

}  // namespace einkorn::network
