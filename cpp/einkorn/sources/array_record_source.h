// The records of many ArrayRecord files, joined in order, as bytes.
#pragma once

#include "einkorn/sources/record_files.h"

namespace einkorn {

// Counts the records of each file that has no range.
SourcePtr make_array_record_source(const std::vector<RecordFiles>& files,
                                   std::string_view reader_options = {});

}  // namespace einkorn
