#include <fmt/core.h>

#include <cstdlib>
#include <numeric>

#include "einkorn/base/values.h"
#include "einkorn/codec/codec.h"
#include "einkorn/record/json_lines/line_index.h"
#include "einkorn/record/json_lines/line_scanner.h"
#include "einkorn/record/json_lines/parser.h"
#include "einkorn/record/row_examples.h"
#include "einkorn/record/tar/samples.h"
#include "einkorn/record/tokens/token_file.h"
#include "einkorn/record/tokens/token_writer.h"
#include "einkorn/store/open/spec.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

Location text_file(const std::string& name, std::string_view bytes) {
  Location place = resolve_url("memory://fuzz/" + name);
  const Buffer value = Buffer::copy_of(bytes);
  place.store->write(place.key, {&value, 1}, {});
  return place;
}

Seeds json_lines_seeds() {
  const std::string lines =
      "\xef\xbb\xbf{\"text\": \"caf\\u00e9 \\ud83d\", \"ids\": [1, -2, 3]}\r\n\n"
      "{\"chat\": [{\"n\": [1, null]}, null, {\"t\": \"a\"}], \"x\": [[0.1, 2], []]}\n"
      "{\"score\": [NaN, 1e400, 0.5], \"big\": 123456789012345678901234567890, \"a\": {\"b\": [[], "
      "null]}}";
  return {lines, std::string(make_zstd()->encode(lines).view()),
          std::string(make_gzip(6)->encode(lines).view())};
}

// The index must lead to the lines that the scanner finds.
void read_json_lines(std::string_view input) {
  const auto file = std::make_shared<PinnedFile>(text_file("lines", input));
  const json_lines::LineIndex index(file, "");
  json_lines::LineScanner scanner(file);
  const Keys columns = make_keys({"text", "score"});
  for (std::size_t record = 0; const std::optional<json_lines::Line> line = scanner.next();
       ++record) {
    if (record >= index.records() || index.offset(record) != line->offset ||
        std::cmp_not_equal(index.line(record), line->number))
      std::abort();
    json_lines::parse_line(line->text, nullptr);
    json_lines::parse_line(line->text, columns);
    if (std::optional<Element> row = json_lines::parse_plain_line(line->text)) {
      RowEncoder encoder(false, nullptr);
      encoder.survey(*row, 0);
      ExampleParser().parse(encoder.encode(std::move(*row)));
    }
  }
}

Seeds token_seeds() {
  TokenFileWriter writer("memory://fuzz/written", "uint16");
  for (const std::int64_t count : {3, 0, 5}) {
    writer.write(
        make_tensor({count}, std::vector<std::int32_t>(static_cast<std::size_t>(count), 7)));
  }
  writer.close();
  const Location place = resolve_url("memory://fuzz/written.idx");
  const ObjectPtr index = place.store->open(place.key);
  const std::string header = "{'descr': '<u2', 'fortran_order': False, 'shape': (3,), }\n";
  const std::string npy = std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size()) +
                          '\0' + header + "a\7b\7cd";
  std::string llm_c;
  for (const std::uint32_t word : {20240520U, 1U, 2U}) append_little(llm_c, word);
  llm_c.resize(1028);
  return {with_choice(0, index->read(0, index->size()).view()), with_choice(1, npy),
          with_choice(2, llm_c)};
}

// Each record must lie inside the data.
void read_token_file(std::string_view input) {
  const std::size_t kind = take_choice(input, 3);
  text_file("pair.bin", std::string(16, 'a'));
  const tokens::TokenFile file(text_file(kind == 0 ? "pair.idx" : "flat", input),
                               {std::nullopt, kind == 2 ? std::optional(0) : std::nullopt, ""});
  for (std::size_t record = 0; record < file.records(); ++record) {
    const std::uint64_t offset = file.offset(record);
    if (offset + static_cast<std::uint64_t>(file.length(record)) * dtype_size(file.dtype()) >
        file.data().get()->size())
      std::abort();
  }
}

std::string tar_member(const std::string& name, char type, const std::string& contents) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name).replace(124, 11, fmt::format("{:011o}", contents.size()));
  header.replace(148, 9, std::string(8, ' ') + type);
  return header + contents + std::string(-contents.size() % 512, '\0');
}

Seeds tar_seeds() {
  return {tar_member("x", 'x', "12 path=a.b\n10 size=2\n") + tar_member("-", '0', "ab") +
          tar_member("L", 'L', "a.c") + tar_member("-", '0', "") + tar_member("d/", '5', "") +
          tar_member("d/e.f", '0', "g") + std::string(512, '\0')};
}

// The checksums are put right first, or no change would get past them. The index must lead to
// samples.
void read_tar(std::string_view input) {
  std::string bytes(input);
  for (std::size_t at = 0; at + 512 <= bytes.size(); at += 512) {
    if (bytes[at + 155] != ' ') continue;
    const auto header =
        bytes.replace(at + 148, 8, 8, ' ').begin() + static_cast<std::ptrdiff_t>(at);
    const int sum = std::accumulate(header, header + 512, 0, [](int all, char c) {
      return all + static_cast<std::uint8_t>(c);
    });
    bytes.replace(at + 148, 7, fmt::format("{:07o}", sum));
  }
  tar::SampleBuilder builder(std::nullopt);
  const IndexTable bounds =
      tar::load_index(std::make_shared<PinnedFile>(text_file("tar", bytes)), builder, {});
  for (std::size_t i = 0; i < bounds.size(); i += 2) {
    if (bounds[i] >= bounds[i + 1] || bounds[i + 1] > bytes.size()) std::abort();
    tar::read_sample(std::string_view(bytes).substr(bounds[i], bounds[i + 1] - bounds[i]),
                     bounds[i], builder);
  }
}

}  // namespace

Targets text_targets() {
  return {{"json_lines", {json_lines_seeds, read_json_lines}},
          {"tar", {tar_seeds, read_tar}},
          {"tokens", {token_seeds, read_token_file}}};
}

}  // namespace einkorn::fuzz
