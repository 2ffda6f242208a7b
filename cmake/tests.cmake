# The C++ tests and, in a build with AddressSanitizer, the fuzzer.

function(einkorn_test_program name)
  add_executable(${name} ${ARGN})
  einkorn_compile_options(${name})
  # The assertion macros are slow to optimise, and the library under test is optimised already.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
  target_include_directories(${name} PRIVATE tests/cpp)
  target_link_libraries(${name} PRIVATE einkorn einkorn_dependencies doctest::doctest)
  if(TARGET factories)
    add_dependencies(${name} factories modules)
  endif()
endfunction()

enable_testing()
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
list(FILTER test_sources INCLUDE REGEX "/tests/cpp/((${EINKORN_FOLDERS})/|main)")
einkorn_test_program(einkorn_tests ${test_sources})
add_test(NAME einkorn_tests COMMAND einkorn_tests)

if(EINKORN_SANITIZE MATCHES "fuzzer")
  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/cpp/fuzz/*.cc)
  list(FILTER fuzz_sources EXCLUDE REGEX "_test.cc$")
  einkorn_test_program(einkorn_fuzz ${fuzz_sources})
  target_compile_options(einkorn_fuzz PRIVATE -O1)
  target_link_options(einkorn_fuzz PRIVATE -fsanitize=fuzzer)
endif()
