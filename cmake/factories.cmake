# The C++ function for each op, which a small program writes from the library's definitions.

set(factories_header ${PROJECT_BINARY_DIR}/generated/einkorn/ops/factories.h)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/einkorn/ops)
add_executable(write_factories cmake/write_factories.cc)
target_compile_options(write_factories PRIVATE -O0)
target_link_libraries(write_factories PRIVATE einkorn)
# The header keeps its time unless it has changed, so that what includes it is not compiled again.
add_custom_command(
  OUTPUT ${factories_header}
  COMMAND write_factories ${factories_header}.new
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${factories_header}.new ${factories_header}
  DEPENDS write_factories einkorn)
add_custom_target(factories ALL DEPENDS ${factories_header})
target_include_directories(einkorn INTERFACE ${PROJECT_BINARY_DIR}/generated)
