# The Python module, its type stubs, and the classes of its ops and sources. Outside pip, all are
# written into python/einkorn, so that the source tree can be imported as it is.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS python/bindings/*.cc)
# Each of the first two takes effect only where the interpreter allows it, and the stable ABI only
# in a wheel.
nanobind_add_module(_core STABLE_ABI FREE_THREADED NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
                    ${binding_sources})
einkorn_compile_options(_core)
target_compile_options(_core PRIVATE -O2)
target_include_directories(_core PRIVATE python)
target_link_libraries(_core PRIVATE einkorn einkorn_dependencies Python::NumPy)
# A RUNPATH would hide the interpreter's own library folder, which conda's has. The module would then
# load the system's libcrypto, and libcurl or `import ssl` a newer libssl that cannot work with it.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,--disable-new-dtags>)

if(SKBUILD)
  set(module_directory ${PROJECT_BINARY_DIR})
  set_target_properties(_core PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  install(TARGETS _core LIBRARY DESTINATION einkorn)
  install(FILES ${module_directory}/_core.pyi DESTINATION einkorn)
  install(FILES ${module_directory}/ops/_classes.py DESTINATION einkorn/ops)
  install(FILES ${module_directory}/sources/_classes.py DESTINATION einkorn/sources)
else()
  set(module_directory ${PROJECT_SOURCE_DIR}/python/einkorn)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${module_directory})
  einkorn_describe_build_tree(${module_directory}/cmake)
endif()

# The module is imported alone, by its path: its folder also holds modules that would shadow the
# standard library's.
set(written ${module_directory}/_core.pyi ${module_directory}/ops/_classes.py
            ${module_directory}/sources/_classes.py)
add_custom_command(
  OUTPUT ${written}
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/write_python.py $<TARGET_FILE:_core>
          ${module_directory}
  DEPENDS _core einkorn cmake/write_python.py)
add_custom_target(stub ALL DEPENDS ${written} factories)
add_dependencies(stub modules)
