#include <algorithm>
#include <limits>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/transposed.h"

namespace einkorn::riegeli {
namespace {

// Subtypes from here on are one-byte varints that the state itself holds.
constexpr std::uint8_t first_inline_subtype = 10;
constexpr std::size_t max_open_submessages = 4096;

void require_valid(bool condition) {
  if (!condition) throw CorruptDataError("its transposed chunk is malformed");
}

class TransposedDecoder {
 public:
  explicit TransposedDecoder(const Chunk& chunk) : records_(chunk.records) {
    // No part needs more than a few bytes for each byte of the records.
    const std::uint64_t limit =
        std::min(max_chunk_bytes, 64 * (chunk.decoded_size + chunk.records) + 65536);
    ByteReader data(chunk.data);
    const auto compression = static_cast<Compression>(data.byte());
    const Buffer header_bytes = unpack(compression, data.take(data.varint()), limit);
    ByteReader header(header_bytes.view());
    read_columns(header, data, compression, limit);
    read_states(header);
    transitions_ = unpack(compression, data.rest(), limit);
    output_ = Buffer::allocate(chunk.decoded_size);
    front_ = output_.size();
  }

  RecordGroup decode() {
    ByteReader transitions(transitions_.view());
    // Each transition byte brings at most four steps, and nearly all others produce output.
    std::uint64_t steps_left =
        8 * (transitions_.size() + output_.size() + records_) + states_.size();
    std::size_t implicit_run = 0;
    std::size_t current = first_state_;
    int repeats = states_[current].implicit ? 1 : 0;
    while (true) {
      const State& state = states_[current];
      implicit_run = state.implicit ? implicit_run + 1 : 0;
      require_valid(implicit_run <= states_.size() && steps_left-- > 0);
      act(state);
      current = state.next;
      if (repeats == 0) {
        if (transitions.done()) break;
        const std::uint8_t transition = transitions.byte();
        current += transition >> 2;
        require_valid(current < states_.size());
        repeats = (transition & 3) + (states_[current].implicit ? 1 : 0);
      } else if (!states_[current].implicit) {
        --repeats;
      }
    }
    require_valid(front_ == 0 && ends_.size() == records_ && record_end_ == 0 && open_.empty());
    std::reverse(ends_.begin(), ends_.end());
    return {std::move(output_), std::move(ends_)};
  }

 private:
  struct State {
    std::uint32_t tag = 0;
    std::uint32_t next = 0;
    std::uint32_t column = 0;
    std::uint8_t subtype = 0;
    bool implicit = false;
  };

  struct OpenSubmessage {
    std::size_t end;
    std::uint32_t tag;
  };

  static std::uint32_t read_below(ByteReader& header, std::uint64_t limit) {
    const std::uint64_t value = header.varint();
    require_valid(value < limit && value <= std::numeric_limits<std::uint32_t>::max());
    return static_cast<std::uint32_t>(value);
  }

  // Each of the things counted takes at least a byte of the header.
  static std::uint32_t read_count(ByteReader& header) {
    return read_below(header, header.rest().size());
  }

  void read_columns(ByteReader& header, ByteReader& data, Compression compression,
                    std::uint64_t limit) {
    const std::uint32_t bucket_count = read_count(header);
    columns_.resize(read_count(header));
    for (std::uint32_t bucket = 0; bucket < bucket_count; ++bucket) {
      joined_ += unpack(compression, data.take(header.varint()), limit - joined_.size()).view();
    }
    ByteReader rest(joined_);
    for (ByteReader& column : columns_) column = ByteReader(rest.take(header.varint()));
    require_valid(rest.done());
  }

  static bool reads_column(const State& state) {
    if (state.tag < first_field_tag) return state.tag == opaque_record;
    const std::uint32_t wire = state.tag & 7;
    if (wire == varint_wire) return state.subtype < first_inline_subtype;
    return wire == fixed64_wire || wire == fixed32_wire || wire == bytes_wire;
  }

  void read_states(ByteReader& header) {
    const std::uint64_t count = read_count(header);
    states_.resize(count);
    for (State& state : states_) state.tag = read_below(header, std::uint64_t{1} << 32);
    for (State& state : states_) {
      const std::uint32_t next = read_below(header, 2 * count);
      state.implicit = next >= count;
      state.next = static_cast<std::uint32_t>(next % count);
    }
    for (State& state : states_) {
      if (state.tag >= first_field_tag && (state.tag & 7) == varint_wire) {
        state.subtype = header.byte();
        require_valid(state.subtype < first_inline_subtype + 128);
      }
    }
    for (State& state : states_) {
      if (reads_column(state)) state.column = read_below(header, columns_.size());
    }
    first_state_ = read_below(header, count);
  }

  std::uint8_t* prepend(std::string_view bytes) {
    require_valid(bytes.size() <= front_);
    front_ -= bytes.size();
    std::uint8_t* begin = output_.data() + front_;
    std::copy(bytes.begin(), bytes.end(), begin);
    return begin;
  }

  void prepend_varint(std::uint64_t value) {
    std::string bytes;
    append_varint(bytes, value);
    prepend(bytes);
  }

  void finish_record() {
    require_valid(open_.empty() && ends_.size() < records_);
    ends_.push_back(static_cast<std::uint32_t>(ends_.empty() ? output_.size() : record_end_));
    record_end_ = front_;
  }

  void act(const State& state) {
    if (state.tag >= first_field_tag) {
      act_on_field(state);
    } else if (state.tag == opaque_record) {
      const std::uint64_t size = columns_.back().varint();
      prepend(columns_[state.column].take(size));
      finish_record();
    } else if (state.tag == submessage_start) {
      require_valid(!open_.empty());
      prepend_varint(open_.back().end - front_);
      prepend_varint(open_.back().tag);
      open_.pop_back();
    } else if (state.tag == record_start) {
      finish_record();
    } else {
      require_valid(state.tag == no_action);
    }
  }

  void act_on_field(const State& state) {
    switch (state.tag & 7) {
      case varint_wire:
        if (state.subtype >= first_inline_subtype) {
          prepend_varint(state.subtype - first_inline_subtype);
        } else {
          std::uint8_t* bytes = prepend(columns_[state.column].take(state.subtype + 1U));
          for (std::size_t i = 0; i < state.subtype; ++i) bytes[i] |= 0x80;
        }
        break;
      case fixed64_wire:
        prepend(columns_[state.column].take(8));
        break;
      case fixed32_wire:
        prepend(columns_[state.column].take(4));
        break;
      case bytes_wire: {
        ByteReader& column = columns_[state.column];
        const char* begin = column.rest().data();
        column.take(column.varint());
        prepend({begin, column.rest().data()});
        break;
      }
      case group_start_wire:
      case group_end_wire:
        break;
      default:
        require_valid((state.tag & 7) == submessage_end_wire &&
                      open_.size() < max_open_submessages);
        open_.push_back({front_, state.tag - submessage_end_wire + bytes_wire});
        return;
    }
    prepend_varint(state.tag);
  }

  std::uint64_t records_;
  std::string joined_;
  std::vector<ByteReader> columns_;
  std::vector<State> states_;
  std::size_t first_state_ = 0;
  Buffer transitions_;
  Buffer output_;
  std::size_t front_ = 0;
  std::size_t record_end_ = 0;
  std::vector<std::uint32_t> ends_;
  std::vector<OpenSubmessage> open_;
};

}  // namespace

RecordGroup decode_transposed(const Chunk& chunk) { return TransposedDecoder(chunk).decode(); }

}  // namespace einkorn::riegeli
