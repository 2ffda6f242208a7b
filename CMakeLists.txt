cmake_minimum_required(VERSION 3.25)
project(einkorn VERSION 0.2.0 LANGUAGES CXX)

if(SKBUILD)
  set(EINKORN_PYTHON ON)
  set(EINKORN_TESTS OFF)
else()
  option(EINKORN_PYTHON "Build the Python module" OFF)
  option(EINKORN_TESTS "Build the C++ tests" ON)
endif()
option(EINKORN_WERROR "Treat compiler warnings as errors" OFF)
set(EINKORN_SANITIZE "" CACHE STRING "The value of -fsanitize, if any")
set(EINKORN_FOLDERS ".*" CACHE STRING "Builds only these first folders, such as base|codec")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without the first, it caches nothing that uses a precompiled header. With the second, the builds
  # for several interpreters, and those of other checkouts, share the library's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
                                  CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

if(EINKORN_SANITIZE)
  add_compile_options(-fsanitize=${EINKORN_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${EINKORN_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

function(einkorn_compile_flags target)
  # Without -ffp-contract=off, floats would differ between vector widths.
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off
                                           $<$<BOOL:${EINKORN_WERROR}>:-Werror>)
  # GCC 12 reports these inside std::variant and std::string where nothing is wrong.
  set(false_alarms -Wno-array-bounds -Wno-maybe-uninitialized -Wno-restrict -Wno-stringop-overflow)
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:${false_alarms}>")
  # Clang reports the use that libstdc++ 12's own std::stable_sort makes of a deprecated function.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

function(einkorn_compile_options target)
  einkorn_group_sources(${target})
  einkorn_precompile_headers(${target})
  einkorn_compile_flags(${target})
endfunction()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS cpp/einkorn/*.cc)
list(FILTER library_sources INCLUDE REGEX "/cpp/einkorn/(${EINKORN_FOLDERS})/")
add_library(einkorn SHARED ${library_sources})
einkorn_compile_options(einkorn)
target_include_directories(einkorn PUBLIC cpp)
target_link_libraries(einkorn PRIVATE einkorn_dependencies)
set_target_properties(einkorn PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_compile_options(einkorn PRIVATE -fno-semantic-interposition)
  target_link_options(einkorn PRIVATE -Wl,-Bsymbolic-functions
                      -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  if(NOT EINKORN_SANITIZE)
    target_link_options(einkorn PRIVATE -Wl,--no-undefined)
  endif()
endif()

include(GNUInstallDirs)
if(EINKORN_FOLDERS STREQUAL ".*")
  include(cmake/factories.cmake)
  include(cmake/modules.cmake)
endif()
include(cmake/install.cmake)

if(EINKORN_TESTS)
  include(cmake/tests.cmake)
endif()

if(EINKORN_PYTHON)
  include(cmake/python.cmake)
endif()
