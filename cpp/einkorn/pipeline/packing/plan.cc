#include "einkorn/pipeline/packing/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <set>

#include "einkorn/codec/digest.h"
#include "einkorn/pipeline/map/lengths.h"
#include "einkorn/record/cached_index.h"

namespace einkorn {
namespace {

// Whole documents are packed within such a window, and lengths are digested by it.
constexpr std::int64_t plan_window = 8192;

using Words = std::vector<std::uint64_t>;
using WindowPlanner = std::function<void(std::size_t, std::span<std::int64_t>, Words&)>;

std::size_t count_parts(std::int64_t size, std::int64_t part) {
  return static_cast<std::size_t>((size + part - 1) / part);
}

template <typename T>
std::uint64_t digest_of(std::span<T> values) {
  return short_digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

// A table is the digest of the lengths, `totals` running totals from 0, and `more` words. For each
// window, `plan` sets its words, with the step up to each total in that total's place.
IndexTable make_table(const MapStage& dataset, const std::string& kind, std::size_t totals,
                      std::size_t more, const WindowPlanner& plan) {
  const auto make = [&] {
    Words words(1 + totals + more);
    Words digests(count_parts(dataset.size(), plan_window));
    for_each_window(dataset, plan_window, [&](std::size_t window, std::span<std::int64_t> lengths) {
      digests[window] = digest_of(lengths);
      plan(window, lengths, words);
    });
    words[0] = digest_of(std::span(digests));
    for (std::size_t i = 2; i <= totals; ++i) {
      if ((words[i] += words[i - 1]) >> 62 != 0)
        throw LimitExceededError("there are over 2^62 tokens");
    }
    return words;
  };
  constexpr std::int64_t least_cached = 1 << 22;
  if (dataset.size() < least_cached) return IndexTable(make());
  const auto identify = [&] {
    std::string digests = kind;
    dataset.digest_lengths(digests);
    return content_digest(digests);
  };
  const std::string identity = identify();
  const auto make_to_keep = [&] {
    Words words = make();
    if (identify() != identity) throw ConflictError("the documents' lengths changed meanwhile");
    return words;
  };
  return cached_index({"", "plans", identity, identity}, make_to_keep,
                      [&](const IndexTable& table) { return table.size() == 1 + totals + more; });
}

[[noreturn]] void refuse_changed_lengths() {
  throw CorruptDataError("pack: the documents' lengths have changed since the rows were planned");
}

// It holds how many tokens come before each block of documents.
class JoinedPlan final : public PackPlan {
 public:
  JoinedPlan(const MapStage& dataset, const PackRule& rule)
      : rule_(rule),
        documents_(dataset.size()),
        block_(std::min<std::int64_t>(
            128, static_cast<std::int64_t>(std::bit_ceil(count_parts(documents_, 1 << 20))))) {
    const std::size_t totals = count_parts(documents_, block_) + 1;
    const auto block = static_cast<std::size_t>(block_);
    table_ =
        make_table(dataset, fmt::format("joined by {} ", block), totals, 0,
                   [&](std::size_t window, std::span<std::int64_t> lengths, Words& words) {
                     std::uint64_t* sum = words.data() + 2 + window * (plan_window / block);
                     for (std::size_t at = 0; at < lengths.size(); at += block) {
                       const auto part = lengths.subspan(at, std::min(block, lengths.size() - at));
                       *sum++ = static_cast<std::uint64_t>(std::reduce(part.begin(), part.end()));
                     }
                   });
    totals_ = table_.part(1, totals);
  }

  std::int64_t rows() const override {
    const std::int64_t tokens = total(totals_.size() - 1);
    if (rule_.drop_remainder)
      return tokens < rule_.length ? 0 : (tokens - rule_.length) / step() + 1;
    return tokens == 0 ? 0
                       : std::max<std::int64_t>(1, (tokens - rule_.overlap + step() - 1) / step());
  }

  std::uint64_t digest() const override { return table_[0]; }

  void list_candidates(std::int64_t row, std::vector<std::int64_t>& documents) const override {
    const std::int64_t end = std::min(row * step() + rule_.length, total(totals_.size() - 1));
    for (std::size_t block = block_with(row * step());;) {
      const std::int64_t first = static_cast<std::int64_t>(block) * block_;
      for (std::int64_t i = first; i < std::min(first + block_, documents_); ++i)
        documents.push_back(i);
      if (total(++block) >= end) return;
      // A filter may have left very many blocks empty.
      if (total(block + 1) == total(block)) block = block_with(total(block));
    }
  }

  void cut(std::int64_t row, std::span<const std::int64_t> candidates, Run lengths,
           std::vector<PlannedPiece>& pieces) const override {
    const std::int64_t begin = row * step();
    std::int64_t at = total(static_cast<std::size_t>(candidates.front() / block_));
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (lengths[i].index > total(totals_.size() - 1) - at) refuse_changed_lengths();
      const auto length = static_cast<std::int64_t>(lengths[i].index);
      const std::int64_t from = std::max(begin - at, std::int64_t{0});
      const std::int64_t to = std::min(begin + rule_.length - at, length);
      if (from < to) pieces.push_back({candidates[i], length, from, to - from, lengths[i].origin});
      at += length;
    }
    if (at != total(static_cast<std::size_t>(candidates.back() / block_) + 1))
      refuse_changed_lengths();
  }

 private:
  std::int64_t step() const { return rule_.length - rule_.overlap; }
  std::int64_t total(std::size_t block) const { return static_cast<std::int64_t>(totals_[block]); }
  std::size_t block_with(std::int64_t token) const {
    return totals_.count_up_to(static_cast<std::uint64_t>(token)) - 1;
  }

  PackRule rule_;
  std::int64_t documents_;
  std::int64_t block_;
  IndexTable table_;
  IndexTable totals_;
};

// It holds how many rows come before each window, and for each document its row in its window,
// counted from 1. One that is left out has 0.
class WholePlan final : public PackPlan {
 public:
  WholePlan(const MapStage& dataset, const PackRule& rule)
      : rule_(rule), documents_(dataset.size()) {
    const std::size_t totals = count_parts(documents_, plan_window) + 1;
    const std::string kind =
        fmt::format("whole in {}, {} ", rule.length, static_cast<int>(rule.too_long));
    table_ = make_table(dataset, kind, totals, count_parts(documents_, 4),
                        [&](std::size_t window, std::span<std::int64_t> lengths, Words& words) {
                          std::vector<std::uint16_t> rows(lengths.size());
                          words[2 + window] = fit(window, lengths, rows);
                          std::memcpy(words.data() + 1 + totals + window * (plan_window / 4),
                                      rows.data(), 2 * rows.size());
                        });
    totals_ = table_.part(1, totals);
    rows_ = table_.bytes().data() + 8 * (1 + totals);
  }

  std::int64_t rows() const override { return static_cast<std::int64_t>(totals_.back()); }
  std::uint64_t digest() const override { return table_[0]; }

  void list_candidates(std::int64_t row, std::vector<std::int64_t>& documents) const override {
    const std::size_t window = totals_.count_up_to(static_cast<std::uint64_t>(row)) - 1;
    const auto own =
        static_cast<std::uint16_t>(static_cast<std::uint64_t>(row) - totals_[window] + 1);
    const std::int64_t first = static_cast<std::int64_t>(window) * plan_window;
    const std::int64_t end = std::min(first + plan_window, documents_);
    const auto row_of = [&](std::int64_t document) {
      return load_little<std::uint16_t>(rows_ + 2 * document);
    };
    // Few groups have any, and the compiler tests a whole group at once.
    constexpr std::int64_t group = 64;
    for (std::int64_t at = first; at < end; at += group) {
      std::uint16_t matches = at + group > end ? 1 : 0;
      if (matches == 0) {
        for (std::int64_t i = 0; i < group; ++i) matches += row_of(at + i) == own ? 1 : 0;
      }
      for (std::int64_t i = at; matches > 0 && i < std::min(at + group, end); ++i) {
        if (row_of(i) == own) documents.push_back(i);
      }
    }
  }

  void cut(std::int64_t /*row*/, std::span<const std::int64_t> candidates, Run lengths,
           std::vector<PlannedPiece>& pieces) const override {
    const std::size_t first = pieces.size();
    std::int64_t room = rule_.length;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      const auto length = static_cast<std::int64_t>(lengths[i].index);
      const std::int64_t count =
          rule_.too_long == TooLong::truncate ? std::min(length, rule_.length) : length;
      if (count <= 0 || (room -= count) < 0) refuse_changed_lengths();
      pieces.push_back({candidates[i], length, 0, count, lengths[i].origin});
    }
    std::ranges::sort(std::span(pieces).subspan(first), {}, [](const PlannedPiece& piece) {
      return std::pair(-piece.count, piece.document);
    });
  }

 private:
  // The longest first, each into the fullest row that has room. Returns how many rows that makes.
  std::uint16_t fit(std::size_t window, std::span<const std::int64_t> lengths,
                    std::span<std::uint16_t> rows) const {
    // In the keys of both, the low 16 bits are a document or a row, and break ties.
    std::vector<std::int64_t> order;
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i] > rule_.length && rule_.too_long == TooLong::error) {
        throw InvalidArgumentError(fmt::format(
            "document {} has {} tokens, and a row {}; pass too_long=\"drop\" or \"truncate\"",
            window * plan_window + i, lengths[i], rule_.length));
      }
      if (lengths[i] == 0 || (lengths[i] > rule_.length && rule_.too_long == TooLong::drop))
        continue;
      order.push_back((rule_.length - std::min(lengths[i], rule_.length)) << 16 |
                      static_cast<std::int64_t>(i));
    }
    std::ranges::sort(order);
    std::set<std::int64_t> rooms;
    std::uint16_t count = 0;
    for (const std::int64_t key : order) {
      const std::int64_t needed = (rule_.length - (key >> 16)) << 16;
      const auto best = rooms.lower_bound(needed);
      const std::int64_t left =
          (best != rooms.end() ? *best : rule_.length << 16 | ++count) - needed;
      if (best != rooms.end()) rooms.erase(best);
      if (left >> 16 > 0) rooms.insert(left);
      rows[static_cast<std::uint16_t>(key)] = static_cast<std::uint16_t>(left);
    }
    return count;
  }

  PackRule rule_;
  std::int64_t documents_;
  IndexTable table_;
  IndexTable totals_;
  const std::uint8_t* rows_ = nullptr;
};

}  // namespace

std::unique_ptr<const PackPlan> make_plan(const MapStage& dataset, const PackRule& rule) try {
  if (rule.whole) return std::make_unique<WholePlan>(dataset, rule);
  return std::make_unique<JoinedPlan>(dataset, rule);
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("pack: {}", error.what()));
}

}  // namespace einkorn
