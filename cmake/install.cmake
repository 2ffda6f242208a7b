# The library, its public headers and what find_package(einkorn) reads: under the prefix, or in the
# Python package.

include(CMakePackageConfigHelpers)

# These include only each other and the standard library.
set(public_headers
    arrays.h einkorn.h pipeline.h plugin.h version.h
    base/buffer.h base/dtype.h base/element.h base/error.h base/tensor.h base/values.h
    api/datasets.h
    ops/arguments.h ops/op_class.h
    definition/parameters.h
    pipeline/core/needs.h pipeline/core/op.h pipeline/core/read_options.h pipeline/core/source.h
    pipeline/core/user_op.h)

file(STRINGS cpp/einkorn/version.h version_line REGEX "\"${PROJECT_VERSION}\"")
if(NOT version_line)
  message(FATAL_ERROR "cpp/einkorn/version.h must have the version ${PROJECT_VERSION}")
endif()

# Writes the package's files into `folder`. Relative folders begin where those will be.
function(einkorn_write_package folder library_folder include_folder)
  file(READ ${PROJECT_SOURCE_DIR}/cmake/einkornConfig.cmake.in template)
  string(CONFIGURE "${template}" text @ONLY)
  file(GENERATE OUTPUT ${folder}/einkornConfig.cmake CONTENT "${text}")
  write_basic_package_version_file(${folder}/einkornConfigVersion.cmake
                                   COMPATIBILITY SameMajorVersion)
endfunction()

# For a package that is imported from the source tree. It too shows only the public headers.
function(einkorn_describe_build_tree folder)
  file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/include)
  foreach(header IN LISTS public_headers)
    cmake_path(GET header PARENT_PATH subfolder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/einkorn/${subfolder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/cpp/einkorn/${header}
         ${PROJECT_BINARY_DIR}/include/einkorn/${header} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${factories_header} ${PROJECT_BINARY_DIR}/include/einkorn/ops/factories.h SYMBOLIC)
  einkorn_write_package(${folder} $<TARGET_FILE_DIR:einkorn> ${PROJECT_BINARY_DIR}/include)
endfunction()

block()
  if(SKBUILD)
    set(library einkorn)
    set(include einkorn/include)
    set(package einkorn/cmake)
    install(TARGETS einkorn LIBRARY DESTINATION ${library} NAMELINK_SKIP)
  else()
    set(library ${CMAKE_INSTALL_LIBDIR})
    set(include ${CMAKE_INSTALL_INCLUDEDIR})
    set(package ${library}/cmake/einkorn)
    install(TARGETS einkorn LIBRARY DESTINATION ${library})
  endif()
  foreach(header IN LISTS public_headers)
    cmake_path(GET header PARENT_PATH subfolder)
    install(FILES cpp/einkorn/${header} DESTINATION ${include}/einkorn/${subfolder})
  endforeach()
  install(FILES ${factories_header} DESTINATION ${include}/einkorn/ops)

  cmake_path(ABSOLUTE_PATH package BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE from)
  foreach(folder IN ITEMS library include)
    cmake_path(ABSOLUTE_PATH ${folder} BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    cmake_path(RELATIVE_PATH ${folder} BASE_DIRECTORY ${from})
  endforeach()
  einkorn_write_package(${PROJECT_BINARY_DIR}/package ${library} ${include})
  install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
endblock()
