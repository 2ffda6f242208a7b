// The key that the outermost state has besides Grain's: the format's version, lines that describe
// what fixes the pipeline's order, its sources' fingerprints, and what replays.h describes. By it,
// a state is refused if its position would mean other elements here.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/pipeline/state/state.h"

namespace einkorn {

// Words in a stage's line for an order that states of version 1 never had. Such a state is refused
// with the argument that brings its order back.
inline constexpr std::string_view reseeded_stream_mark = "reseeded stream";
inline constexpr std::string_view reseeded_split_mark = ", over a reseeded split";
inline constexpr std::string_view sweeps_mark = ", sweeps=";

// How a state's line may differ from the pipeline's.
enum class Leeway : std::uint8_t {
  none,
  shorter,        // It has a lower number after "epochs=" or "length=".
  other_weights,  // It differs after "weights=".
  first_epoch,    // It is missing, and the state is in no later epoch of a stream.
};

// One stage's line, or one source's fingerprint.
struct OrderLine {
  OrderLine(std::string line, Leeway allowed = Leeway::none)
      : text(std::move(line)), leeway(allowed) {}

  std::string text;
  Leeway leeway;
  // The named input or the phase of a mix that it belongs to, if any. Parts are compared by name.
  std::string part{};
  // With this, the part must be the same in a state that is past this index, and is ignored in any
  // other. Without, it is compared if both have it.
  std::optional<std::int64_t> from{};
};
using OrderLines = std::vector<OrderLine>;

// Makes the lines from `first` on those of a part.
void mark_as_part(OrderLines& lines, std::size_t first, const std::string& name,
                  std::optional<std::int64_t> from = {});

class OrderStamp {
 public:
  OrderStamp(const OrderLines& lines, const OrderLines& fingerprints);

  void add_to(State& state) const;
  // Removes the stamp from the state, and returns it if there is one.
  static std::optional<Element> take_from(State& state);
  // Throws unless the state, which had this stamp, is from this pipeline and this data.
  void check(const Element& stamp, const State& state) const;

 private:
  struct Section {
    void abridge();
    void check(const Dict& saved, const State& state, const std::string& part) const;

    OrderLines order;
    OrderLines data;
    std::int64_t from = -1;
  };

  void check_parts(const std::vector<Element>& saved, const State& state) const;

  std::string advice_;  // For a state of version 1.
  Section own_;
  std::map<std::string, Section> parts_;
  Section all_;  // For a state that has no parts.
};

}  // namespace einkorn
