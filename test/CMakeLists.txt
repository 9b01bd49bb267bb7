find_program(FA4_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_custom_target(check-fa4
  COMMAND ${FA4_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  COMMENT "Running the lit tests"
  USES_TERMINAL)
foreach(target fa4-opt fa4-run fa4rt fa4sim FA4Plugin)
  if(TARGET ${target})
    add_dependencies(check-fa4 ${target})
  endif()
endforeach()

find_package(GTest REQUIRED)
include(GoogleTest)
fa4_add_subdirectories(unit)

# Compiled here too, so that clang-tidy knows how.
file(GLOB embedding ${PROJECT_SOURCE_DIR}/examples/embed/*.c ${PROJECT_SOURCE_DIR}/examples/embed/*.cpp)
add_library(FA4EmbeddingExample OBJECT ${embedding})
add_dependencies(FA4EmbeddingExample fa4-headers)
