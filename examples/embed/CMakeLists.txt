# A project of its own, built against an installed fa4. See docs/embedding.md.
cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(FA4 REQUIRED)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

add_executable(my-opt my-opt.cpp)
target_link_libraries(my-opt PRIVATE FA4::FA4Pipelines MLIROptLib)

add_executable(lower-from-c lower-from-c.c)
target_link_libraries(lower-from-c PRIVATE FA4::FA4CAPIRegistration)
