// A model's folder as Hugging Face lays it out: one file of weights, or several and an index that
// says which has each tensor. Calls block.
#pragma once

#include <map>

#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint::safetensors {

inline constexpr const char* index_name = "model.safetensors.index.json";
inline constexpr const char* lone_name = "model.safetensors";

// These take any letter case.
bool names_file(std::string_view path);
bool names_index(std::string_view path);

// That of file `number`, from 0, among `count`.
std::string file_name(std::size_t number, std::size_t count);
// Whether it is one of those, for a count above 1.
bool names_own_part(std::string_view name);
// Of how many files a name such as "model-00001-of-00002.safetensors" is one, or 0.
std::size_t count_in_name(std::string_view name);

// The file of each tensor, by its name.
using WeightMap = std::map<std::string, std::string>;
// Throws a CorruptDataError, which names it `name`, also for a file that is outside its folder.
WeightMap parse_index(const Object& index, const std::string& name);
Buffer encode_index(const WeightMap& files, std::uint64_t total_size);

// The names of the files and indexes in a folder. There are none if it cannot be listed.
std::vector<std::string> list_weights(const KvStore& folder);

}  // namespace einkorn::checkpoint::safetensors
