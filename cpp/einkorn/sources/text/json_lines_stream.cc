// The lines of JSON Lines files in order.
#include <fmt/core.h>

#include "einkorn/record/json_lines/line_scanner.h"
#include "einkorn/record/json_lines/parser.h"
#include "einkorn/sources/record_stream.h"
#include "einkorn/sources/text/columns.h"

namespace einkorn {
namespace {

const StateForm lines_form("JsonLinesIterDataset", {"file_index", "reader_offset", "line"});

class JsonLinesScanner final : public RecordScanner {
 public:
  JsonLinesScanner(std::shared_ptr<const PinnedFile> file, FilePosition start, Keys columns)
      : scanner_(std::move(file), static_cast<std::uint64_t>(start.offset), start.line),
        columns_(std::move(columns)) {}

  bool advance() override {
    const std::optional<json_lines::Line> line = scanner_.next();
    if (line) line_ = *line;
    return line.has_value();
  }

  Element decode() override {
    try {
      if (line_.is_too_long) json_lines::refuse_long_line();
      return json_lines::parse_line(line_.text, columns_);
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("line {}: {}", line_.number, error.what()));
    }
  }

  FilePosition position() const override {
    return {static_cast<std::int64_t>(scanner_.offset()), scanner_.lines()};
  }

 private:
  json_lines::LineScanner scanner_;
  Keys columns_;
  json_lines::Line line_{};
};

StreamStagePtr build_json_lines_stream(StageArguments& given) {
  const auto open = [columns = json_columns_in(given)](std::shared_ptr<const PinnedFile> file,
                                                       FilePosition start) {
    return std::make_unique<JsonLinesScanner>(std::move(file), start, columns);
  };
  return record_stream_stage(given, {"JsonLinesIterDataset", true, open, &lines_form});
}

const Registered json_lines_stream =
    stream_stage("json_lines", {some_paths(), json_columns(), source_shards()},
                 build_json_lines_stream)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy)
        .printed_as("JsonLinesIterDataset");

}  // namespace
}  // namespace einkorn
