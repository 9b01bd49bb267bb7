# A project of its own, which `make fuzz` builds: the simulator under the
# address and undefined-behaviour sanitizers, and the fuzzer.
cmake_minimum_required(VERSION 3.25)

include(../../cmake/PreferClang.cmake)
project(fa4-fuzz LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(sanitizers -fsanitize=address,undefined,fuzzer-no-link)
add_compile_options(${sanitizers} -fno-sanitize-recover=all -gline-tables-only)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})

add_subdirectory(${PROJECT_SOURCE_DIR}/lib/Simulator simulator)
# Optimizing the instrumented code would take longer than a run of the fuzzer.
target_compile_options(fa4sim PRIVATE -O0)

add_executable(PtxFuzzer PtxFuzzer.cpp)
target_link_options(PtxFuzzer PRIVATE -fsanitize=fuzzer)
target_link_libraries(PtxFuzzer PRIVATE fa4sim)
