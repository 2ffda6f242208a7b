#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/reader.h"
#include "einkorn/record/array_record/writer.h"
#include "einkorn/record/example.h"
#include "einkorn/record/tfrecord/scanner.h"
#include "einkorn/record/tfrecord/writer.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/store/open/spec.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

constexpr const char* scratch_url = "memory://fuzz/records";

std::string sample_example(std::int64_t number) {
  const std::int64_t integers[] = {number, -1, 1 << 20};
  const float floats[] = {0.5F, 2};
  return encode_example({{"label", std::span<const std::int64_t>(integers)},
                         {"weight", std::span<const float>(floats)},
                         {"text", std::vector<std::string_view>{"one", ""}}});
}

template <typename Writer>
std::string written_file(std::string_view options) {
  Writer writer(scratch_url, options);
  for (int i = 0; i < 5; ++i) writer.write(i == 3 ? "no message" : sample_example(i));
  writer.close();
  const Location place = resolve_url(scratch_url);
  const ObjectPtr file = place.store->open(place.key);
  return std::string(file->read(0, file->size()).view());
}

Location holding(std::string_view bytes) {
  Location place = resolve_url(scratch_url);
  const Buffer value = Buffer::copy_of(bytes);
  place.store->write(place.key, {&value, 1}, {});
  return place;
}

// Checksums would stop every mutation, so the input lists chunks, and is framed with right ones.
std::string list_chunks(const std::string& file) {
  std::string list;
  for (riegeli::Framer framer; framer.position() < file.size();) {
    const Buffer rest = Buffer::copy_of(std::string_view(file).substr(framer.position()));
    riegeli::Chunk chunk = riegeli::parse_chunk({rest.data(), rest.size()}, framer.position());
    const bool pads = chunk.type == riegeli::ChunkType::padding;
    pads ? framer.pad_to_block() : framer.add(riegeli::serialize_chunk(chunk));
    if (pads) chunk.data = {};
    list += static_cast<char>(chunk.type);
    append_little(list, static_cast<std::uint32_t>(chunk.records));
    append_little(list, static_cast<std::uint32_t>(chunk.decoded_size));
    append_little(list, static_cast<std::uint16_t>(chunk.data.size()));
    list += chunk.data;
  }
  return list;
}

std::string frame_chunks(std::string_view list) {
  riegeli::Framer framer;
  for (ByteReader reader(list); !reader.rest().empty() && framer.position() < 300'000;) {
    riegeli::Chunk chunk;
    chunk.type = static_cast<riegeli::ChunkType>(reader.little<std::uint8_t>());
    // A chunk of many records is padded to a byte for each.
    chunk.records = reader.little<std::uint32_t>() % 100'000;
    chunk.decoded_size = reader.little<std::uint32_t>();
    chunk.data = reader.take(reader.little<std::uint16_t>());
    chunk.type == riegeli::ChunkType::padding ? framer.pad_to_block()
                                              : framer.add(riegeli::serialize_chunk(chunk));
  }
  return framer.output();
}

void read_array_record(std::string_view input) {
  struct Receiver final : ArrayRecordReader::Receiver {
    void receive(std::size_t /*position*/, Buffer record) override {
      Buffer::copy_of(record.view());
    }
    void fail(std::size_t /*position*/, const Error& cause) override { error = cause.what(); }
    std::string error;
  } receiver;
  const bool is_framed = take_choice(input, 8) == 0;
  const ArrayRecordReader reader(holding(is_framed ? std::string(input) : frame_chunks(input)));
  std::vector<std::int64_t> records;
  for (std::int64_t i = 0; i < reader.count(); i = 2 * i + 1) records.push_back(i);
  reader.read(records, receiver);
  if (!receiver.error.empty()) throw CorruptDataError(receiver.error);
}

Seeds array_record_seeds() {
  Seeds seeds;
  for (const char* options :
       {"group_size:1,uncompressed", "group_size:2,zstd", "group_size:5,snappy",
        "group_size:5,uncompressed,transpose", "group_size:3,brotli,transpose"}) {
    seeds.push_back(with_choice(1, list_chunks(written_file<ArrayRecordWriter>(options))));
  }
  return seeds;
}

void read_tfrecord(std::string_view input) {
  tfrecord::Scanner scanner(std::make_shared<PinnedFile>(holding(input)), 0);
  while (const std::optional<Buffer> record = scanner.next()) {
    tfrecord::check_payload(record->view(), 0);
  }
}

void read_example(std::string_view input) {
  ExampleParser parser;
  for (const ExampleParser::Feature& feature : parser.parse(input)) {
    if (feature.kind == FeatureKind::bytes) {
      for (const std::string_view value : parser.bytes(feature)) Buffer::copy_of(value);
    } else if (feature.kind != FeatureKind::none) {
      parser.numbers(feature);
    }
  }
}

}  // namespace

Targets record_targets() {
  const auto tfrecord_seeds = [] {
    return Seeds{written_file<TFRecordWriter>(""), written_file<TFRecordWriter>("gzip"),
                 written_file<TFRecordWriter>("zlib")};
  };
  return {{"array_record", {array_record_seeds, read_array_record}},
          {"tfrecord", {tfrecord_seeds, read_tfrecord}},
          {"example", {[] { return Seeds{sample_example(300)}; }, read_example}}};
}

}  // namespace einkorn::fuzz
