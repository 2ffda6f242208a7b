// The records of TFRecord files in order. The files may be compressed.
#include "einkorn/record/tfrecord/scanner.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/sources/record_stream.h"

namespace einkorn {
namespace {

const StateForm one_file_form("TFRecordIterDataset", {"reader_offset"});
const StateForm many_files_form("TFRecordIterDataset", {"file_index", "reader_offset"});

class TFRecordScanner final : public RecordScanner {
 public:
  TFRecordScanner(std::shared_ptr<const PinnedFile> file, FilePosition start)
      : scanner_(std::move(file), static_cast<std::uint64_t>(start.offset)) {}

  bool advance() override {
    offset_ = scanner_.offset();
    rest_ = scanner_.next().value_or(Buffer());
    return !rest_.empty();
  }

  Element decode() override {
    const Buffer rest = std::exchange(rest_, {});
    tfrecord::check_payload(rest.view(), offset_);
    return Bytes{rest.slice(0, rest.size() - 4)};
  }

  FilePosition position() const override { return {static_cast<std::int64_t>(scanner_.offset())}; }

 private:
  tfrecord::Scanner scanner_;
  std::uint64_t offset_ = 0;
  Buffer rest_;  // The payload and its CRC.
};

StreamStagePtr build_tfrecord_stream(StageArguments& given) {
  const auto open = [](std::shared_ptr<const PinnedFile> file, FilePosition start) {
    return std::make_unique<TFRecordScanner>(std::move(file), start);
  };
  return record_stream_stage(
      given, {"TFRecordIterDataset", false, open, &many_files_form, &one_file_form});
}

const Registered tfrecord_stream =
    stream_stage("tfrecord", {some_paths(), source_shards()}, build_tfrecord_stream)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy)
        .printed_as("TFRecordIterDataset");

}  // namespace
}  // namespace einkorn
