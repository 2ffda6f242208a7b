# What keeps the build short.
#
# The sources of a folder are compiled several at a time, since most of a file's time goes into
# headers and templates that its neighbours use too. Names that are local to a file must therefore be
# unique within its top folder. A file's group comes from a hash of its name, so that adding a file
# leaves the other groups in the compiler's cache.

option(EINKORN_UNITY "Compile several sources as one" ON)

# Sources whose paths begin like this get -O1. They run once for a pipeline or an array, or else
# wait for a disk or a server. None loops over records or elements, or runs for a small read.
set(einkorn_cold_sources
    "cpp/einkorn/(api|checkpoint|definition|saving)/"
    "cpp/einkorn/array/data/(chunk_layout|schema)\\."
    "cpp/einkorn/array/formats/(numpy_types|precomputed|records|zarr2|zarr3|zarr3_types|zarr_format)\\."
    "cpp/einkorn/array/(open/|core/(format|stored_array)\\.|chunks/(chunked_driver|held_chunks)\\.)"
    "cpp/einkorn/array/views/(cast|downsample|overlay|virtual_chunked)\\."
    "cpp/einkorn/json/"
    "cpp/einkorn/sources/tfds/(description|splits)\\."
    "cpp/einkorn/store/(gcs|journal|open|s3|transaction)/"
    "cpp/einkorn/store/network/(credential|environment|secrets)"
    "python/bindings/(arrays/(store|transaction)|checkpoint|cloud|command|saving|sources)")
list(JOIN einkorn_cold_sources "|" einkorn_cold_sources)

# These subfolders are too small for groups of their own, and join their parent's.
set(einkorn_joined_folders
    "cpp/einkorn/(ops/(kernels|structure|text|values)|pipeline/(core|execution|order|state))/"
    "cpp/einkorn/(record/(json_lines|tar|tfrecord|tokens)|sources/(files|text|tfds)|store/(drivers|posix))/")
list(JOIN einkorn_joined_folders "|" einkorn_joined_folders)

function(einkorn_group_sources target)
  set(group_size 24)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    # Highway compiles such a file once for each vector target, by including it again.
    file(STRINGS ${source} includes_itself REGEX "foreach_target.h")
    if(includes_itself)
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      continue()
    endif()
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET path PARENT_PATH family)
    if(path MATCHES "^(${einkorn_cold_sources})")
      string(REGEX MATCH "^(cpp/einkorn/[a-z]+|python/bindings(/[a-z]+/)?)" family ${path})
      string(APPEND family _cold)
    elseif(path MATCHES "^(${einkorn_joined_folders})")
      string(REGEX MATCH "^cpp/einkorn/[a-z]+" family ${path})
    endif()
    string(MAKE_C_IDENTIFIER ${family} family)
    list(APPEND families ${family})
    list(APPEND in_${family} ${source})
  endforeach()

  list(REMOVE_DUPLICATES families)
  foreach(family IN LISTS families)
    list(LENGTH in_${family} count)
    foreach(source IN LISTS in_${family})
      cmake_path(GET source FILENAME name)
      string(MD5 hash ${name})
      string(SUBSTRING ${hash} 0 6 hash)
      math(EXPR number "0x${hash} % ((${count} - 1) / ${group_size} + 1)")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${family}_${number})
      if(family MATCHES "_cold$" AND CMAKE_BUILD_TYPE STREQUAL "Release")
        set(unit CMakeFiles/${target}.dir/Unity/unity_${family}_${number}_cxx.cxx)
        set_source_files_properties(${PROJECT_BINARY_DIR}/${unit} PROPERTIES COMPILE_OPTIONS -O1)
        # Later versions of GCC refuse a header that was precompiled at another level.
        if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
          set_source_files_properties(${PROJECT_BINARY_DIR}/${unit} PROPERTIES
                                      SKIP_PRECOMPILE_HEADERS ON)
        endif()
      endif()
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EINKORN_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, whose local types would differ between its users.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # It collects its own garbage less often.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=400000>)
endfunction()

# The builds with Clang, and clang-tidy, go without, so they still notice a missing include.
function(einkorn_precompile_headers target)
  if(NOT EINKORN_UNITY OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    return()
  endif()
  target_precompile_headers(
    ${target} PRIVATE <algorithm> <any> <array> <atomic> <charconv> <chrono> <cmath>
    <condition_variable> <deque> <filesystem> <functional> <list> <map> <memory> <mutex> <numeric>
    <optional> <set> <shared_mutex> <span> <string> <thread> <unordered_map> <variant> <vector>
    <fmt/core.h> <einkorn/base/future.h> <einkorn/base/values.h>)
  if(target STREQUAL "_core")
    target_precompile_headers(${target} PRIVATE <nanobind/nanobind.h> <nanobind/ndarray.h>)
    # Its name depends on the interpreter.
    get_target_property(nanobind ${target} LINK_LIBRARIES)
    list(FILTER nanobind INCLUDE REGEX "^nanobind-static")
    set_target_properties(${nanobind} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()
