# Finds every system library, and stops with one list of the packages that are missing.

add_library(einkorn_dependencies INTERFACE)
set(missing_packages "")

# einkorn_require(<Debian package> <header> [<library>...])
function(einkorn_require package header)
  string(MAKE_C_IDENTIFIER "${package}" id)
  find_path(${id}_include ${header})
  set(found ${${id}_include})
  foreach(library IN LISTS ARGN)
    find_library(${library}_library ${library})
    if(${library}_library)
      target_link_libraries(einkorn_dependencies INTERFACE ${${library}_library})
    else()
      set(found FALSE)
    endif()
  endforeach()
  if(found)
    target_include_directories(einkorn_dependencies SYSTEM INTERFACE ${${id}_include})
  else()
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

# ./dev installs the packages that these lines name.
einkorn_require(libfmt-dev fmt/core.h fmt)
einkorn_require(nlohmann-json3-dev nlohmann/json.hpp)
einkorn_require(libsimdjson-dev simdjson.h simdjson)
einkorn_require(libprotozero-dev protozero/pbf_reader.hpp)
einkorn_require(libhwy-dev hwy/highway.h hwy)
einkorn_require(libhighwayhash-dev highwayhash/highwayhash.h highwayhash)
einkorn_require(libzstd-dev zstd.h zstd)
einkorn_require(libbrotli-dev brotli/decode.h brotlidec brotlienc)
einkorn_require(libsnappy-dev snappy-c.h snappy)
einkorn_require(libdeflate-dev libdeflate.h deflate)
einkorn_require(libisal-dev isa-l/crc.h isal)
einkorn_require(zlib1g-dev zlib.h z)
einkorn_require(libbz2-dev bzlib.h bz2)
einkorn_require(liblzma-dev lzma.h lzma)
einkorn_require(liblz4-dev lz4.h lz4)
einkorn_require(libxxhash-dev xxhash.h xxhash)
einkorn_require(libblosc-dev blosc.h blosc)
einkorn_require(libjpeg62-turbo-dev jpeglib.h jpeg)
einkorn_require(libspng-dev spng.h spng)
einkorn_require(libwebp-dev webp/demux.h webp webpdemux)
einkorn_require(libgif-dev gif_lib.h gif)
einkorn_require(libsndfile1-dev sndfile.h sndfile)
einkorn_require(libmpg123-dev mpg123.h mpg123)
einkorn_require(libogg-dev ogg/ogg.h ogg)
einkorn_require(libcurl4-openssl-dev curl/curl.h curl)
einkorn_require(libssl-dev openssl/evp.h crypto)
einkorn_require(libinih-dev ini.h inih)
einkorn_require(libpugixml-dev pugixml.hpp pugixml)

# The kernels keep vectors in structs and arrays, which SVE's cannot be in. So Arm uses NEON.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_compile_definitions(einkorn_dependencies
                             INTERFACE "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
  # There, GCC 12 also reports this inside std::string where nothing is wrong.
  target_compile_options(einkorn_dependencies INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overread>)
endif()

# The portable path of highwayhash breaks the aliasing rules.
set_source_files_properties(cpp/einkorn/codec/highway_hash.cc PROPERTIES COMPILE_OPTIONS
                            -fno-strict-aliasing SKIP_PRECOMPILE_HEADERS ON)

if(EINKORN_TESTS)
  find_package(doctest QUIET)
  if(NOT doctest_FOUND)
    list(APPEND missing_packages doctest-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " names)
  message(FATAL_ERROR "einkorn needs system libraries that were not found. On Debian, run:\n"
                      "  sudo apt-get install ${names}\n")
endif()

find_package(Threads REQUIRED)
target_link_libraries(einkorn_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
