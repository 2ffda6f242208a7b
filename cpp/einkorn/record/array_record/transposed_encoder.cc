#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/transposed.h"

namespace einkorn::riegeli {
namespace {

// A transition byte chooses among this many states.
constexpr std::size_t transition_fan_out = 64;
// Deeper submessages are stored as plain bytes.
constexpr int max_transposed_depth = 32;

struct WireField {
  std::uint32_t tag;
  std::string_view value;  // Without its length, if it has one.
};

// Only the shortest form of a varint is accepted, since only that comes back from the decoder.
std::optional<std::uint64_t> take_shortest_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size() && i < 10; ++i) {
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    value |= std::uint64_t{byte & 0x7fU} << (7 * i);
    if (byte >= 0x80) continue;
    if ((byte == 0 && i > 0) || (i == 9 && byte > 1)) break;
    bytes.remove_prefix(i + 1);
    return value;
  }
  return std::nullopt;
}

// Nothing if the bytes are not a protobuf message.
std::optional<std::vector<WireField>> split_fields(std::string_view bytes) {
  std::vector<WireField> fields;
  while (!bytes.empty()) {
    const auto tag = take_shortest_varint(bytes);
    if (!tag || *tag < first_field_tag || *tag >> 32 != 0) return std::nullopt;
    std::optional<std::uint64_t> size;
    if ((*tag & 7) == fixed64_wire) size = 8;
    if ((*tag & 7) == fixed32_wire) size = 4;
    if ((*tag & 7) == bytes_wire) size = take_shortest_varint(bytes);
    if ((*tag & 7) == varint_wire) {
      std::string_view after = bytes;
      if (take_shortest_varint(after)) size = bytes.size() - after.size();
    }
    if (!size || *size > bytes.size()) return std::nullopt;
    fields.push_back({static_cast<std::uint32_t>(*tag), bytes.substr(0, *size)});
    bytes.remove_prefix(*size);
  }
  return fields;
}

class TransposedEncoder {
 public:
  // Records are added from the last to the first.
  void add(std::string_view record) {
    if (const auto fields = split_fields(record)) {
      add_fields(*fields, 0, 0);
      step(0, record_start, 0);
    } else {
      column(0, opaque_record, 0) += record;
      append_varint(opaque_sizes_, record.size());
    }
  }

  std::string finish(const Packer& packer, std::uint64_t bucket_size) {
    if (!opaque_sizes_.empty()) columns_.push_back(std::move(opaque_sizes_));
    std::string header;
    const std::string buckets = pack_columns(packer, bucket_size, header);
    const std::string transitions = lay_out_states(header);
    std::string data(1, static_cast<char>(packer.compression()));
    packer.append_sized(data, header);
    data += buckets;
    packer.append(data, transitions);
    return data;
  }

 private:
  struct Action {
    std::uint32_t tag;
    std::uint8_t subtype;
    std::optional<std::size_t> column;
  };

  // `message` tells apart the places in which one tag can occur. Returns the action's number.
  std::size_t step(std::size_t message, std::uint32_t tag, std::uint8_t subtype) {
    const auto [at, is_new] = action_numbers_.try_emplace({message, tag, subtype}, actions_.size());
    if (is_new) actions_.push_back({tag, subtype, std::nullopt});
    steps_.push_back(static_cast<std::uint32_t>(at->second));
    return at->second;
  }

  // Takes a step that reads a column, and returns that column.
  std::string& column(std::size_t message, std::uint32_t tag, std::uint8_t subtype) {
    std::optional<std::size_t>& number = actions_[step(message, tag, subtype)].column;
    if (!number) {
      number = columns_.size();
      columns_.emplace_back();
    }
    return columns_[*number];
  }

  void add_fields(const std::vector<WireField>& fields, std::size_t message, int depth) {
    for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
      const auto [tag, value] = *field;
      if ((tag & 7) == varint_wire) {
        std::string& out = column(message, tag, static_cast<std::uint8_t>(value.size() - 1));
        for (const char byte : value) out += static_cast<char>(byte & 0x7f);
      } else if ((tag & 7) != bytes_wire) {
        column(message, tag, 0) += value;
      } else if (const auto inner = value.empty() || depth == max_transposed_depth
                                        ? std::nullopt
                                        : split_fields(value)) {
        const std::size_t inside = 1 + step(message, tag - bytes_wire + submessage_end_wire, 0);
        add_fields(*inner, inside, depth + 1);
        step(inside, submessage_start, 0);
      } else {
        std::string& out = column(message, tag, 0);
        append_varint(out, value.size());
        out += value;
      }
    }
  }

  std::string pack_columns(const Packer& packer, std::uint64_t bucket_size,
                           std::string& header) const {
    std::string buckets;
    std::string bucket_sizes;
    std::size_t bucket_count = 0;
    std::string bucket;
    for (const std::string& values : columns_) {
      bucket += values;
      if (bucket.size() < bucket_size && &values != &columns_.back()) continue;
      const std::size_t before = buckets.size();
      packer.append(buckets, bucket);
      append_varint(bucket_sizes, buckets.size() - before);
      ++bucket_count;
      bucket.clear();
    }
    append_varint(header, bucket_count);
    append_varint(header, columns_.size());
    header += bucket_sizes;
    for (const std::string& values : columns_) append_varint(header, values.size());
    return buckets;
  }

  // The actions are the leaves of a tree of states that do nothing. Each leads back to the top
  // level, and the transitions spell the next action's number, a digit for each level.
  std::string lay_out_states(std::string& header) const {
    std::vector<std::size_t> level_sizes{actions_.size()};
    while (level_sizes.back() > transition_fan_out) {
      level_sizes.push_back((level_sizes.back() + transition_fan_out - 1) / transition_fan_out);
    }
    std::size_t count = 0;
    for (const std::size_t size : level_sizes) count += size;
    append_varint(header, count);
    for (const Action& action : actions_) append_varint(header, action.tag);
    header.append(count - actions_.size(), static_cast<char>(no_action));
    for (std::size_t i = 0; i < actions_.size(); ++i) {
      append_varint(header, count - level_sizes.back());
    }
    for (std::size_t level = 1, below = 0; level < level_sizes.size(); ++level) {
      for (std::size_t i = 0; i < level_sizes[level]; ++i) {
        append_varint(header, below + i * transition_fan_out);
      }
      below += level_sizes[level - 1];
    }
    for (const Action& action : actions_) {
      if (action.tag >= first_field_tag && (action.tag & 7) == varint_wire) {
        header += static_cast<char>(action.subtype);
      }
    }
    for (const Action& action : actions_) {
      if (action.column) append_varint(header, *action.column);
    }
    append_varint(header, steps_.front());

    std::string transitions;
    for (std::size_t i = 1; i < steps_.size(); ++i) {
      for (std::size_t level = level_sizes.size(); level-- > 0;) {
        transitions += static_cast<char>((steps_[i] >> (6 * level)) % transition_fan_out << 2);
      }
    }
    return transitions;
  }

  std::map<std::tuple<std::size_t, std::uint32_t, std::uint8_t>, std::size_t> action_numbers_;
  std::vector<Action> actions_;
  std::vector<std::uint32_t> steps_;
  std::vector<std::string> columns_;
  std::string opaque_sizes_;
};

}  // namespace

std::string encode_transposed(std::span<const std::string_view> records, const Packer& packer,
                              std::uint64_t bucket_size) {
  TransposedEncoder encoder;
  for (auto record = records.rbegin(); record != records.rend(); ++record) encoder.add(*record);
  return encoder.finish(packer, bucket_size);
}

}  // namespace einkorn::riegeli
