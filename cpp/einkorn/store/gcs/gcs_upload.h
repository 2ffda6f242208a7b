// Writing an object to Google Cloud Storage, with a checksum that the server verifies.
#pragma once

#include <cstdint>
#include <memory>

#include "einkorn/json/members.h"
#include "einkorn/store/remote/bucket_store.h"

namespace einkorn::network {

// In an object's metadata, an id of the write that made it.
inline constexpr const char* gcs_write_id = "einkorn-write-id";

// As an object's metadata and headers give it.
std::string gcs_checksum_text(std::uint32_t crc);

// Throws a PassingError if the body is no JSON object.
Json parse_gcs_json(const Response& response);
// The generation of the object that the response describes.
Generation parse_gcs_generation(const Response& response);

// One request with the metadata and the value. `request` has its URL.
Response upload_gcs_object(const Service& service, Request request, const std::string& key,
                           const std::string& write_id, std::span<const Buffer> parts);

// A resumable upload. `request` has its URL, and `conclude` turns the last response into the
// result. Null if the condition has failed.
std::unique_ptr<PartedWrite> begin_gcs_upload(
    ServicePtr service, Request request, const std::string& key, const std::string& write_id,
    std::function<std::optional<Generation>(const Response&)> conclude);

}  // namespace einkorn::network
