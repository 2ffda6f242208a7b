// The files of a web server, read only. A key is a path on the server.
#pragma once

#include <string>
#include <vector>

#include "einkorn/store/network/options.h"
#include "einkorn/store/store.h"

namespace einkorn {

// Secrets in both texts may be given by their stand-ins (secrets.h). They go to this server alone.
struct HttpOptions {
  std::string base_url;  // With no path. Its query is added to every request.
  std::vector<std::string> headers{};
  network::RequestOptions requests{};
};

StorePtr make_http_store(const HttpOptions& options);

}  // namespace einkorn
