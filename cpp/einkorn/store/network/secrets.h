// Keeps the secrets in a URL or a header out of specs, reprs and messages. Each is replaced by a
// stand-in, "hidden-" and 32 digits, which only this process and its forks can turn back. What is
// stored, or serves as a name, has just "hidden" there, which is the same in every process.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace einkorn::network {

// Conceals "user:password", and query values whose names suggest a secret.
std::string conceal_url(std::string_view url);
// The same for any path that a source or an array takes. One with no secret stays as it is.
std::string conceal_path(std::string_view path);
// With "hidden" for each secret or stand-in.
std::string public_path(std::string_view path);
// The same, and this process remembers the path for restore_path.
std::string save_path(std::string_view path);
// Throws an InvalidArgumentError if the path has "hidden", unless this process has saved it.
std::string restore_path(const std::string& path);
// A path without the "[1:5]" or "|zarr3:" that may follow a URL's query.
std::string_view url_within(std::string_view path);

// Conceals the value of "Name: value" if the name suggests a secret.
std::string conceal_header(std::string_view header);

// The secrets of the stand-ins in `text` that this process knows, by stand-in.
using Secrets = std::map<std::string, std::string>;
Secrets secrets_in(std::string_view text);
void learn_secrets(const Secrets& secrets);

// `text` with its secrets. Throws an InvalidArgumentError for a stand-in from another process.
std::string reveal(std::string text);

}  // namespace einkorn::network
