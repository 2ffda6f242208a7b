cmake_minimum_required(VERSION 3.20)
project(benchmarks LANGUAGES CXX)

find_package(einkorn REQUIRED)

add_executable(epochs epochs.cc)
add_library(lock_timer MODULE lock_timer.cc)
add_library(widen MODULE widen.cc)
target_link_libraries(epochs PRIVATE einkorn::einkorn)
target_link_libraries(widen PRIVATE einkorn::einkorn)
