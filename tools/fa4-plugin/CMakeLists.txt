if(NOT FA4_SHARED_UPSTREAM)
  message(STATUS "This MLIR has no libMLIR.so, so FA4Plugin.so is not built")
  return()
endif()

add_library(FA4Plugin MODULE Plugin.cpp)
set_target_properties(FA4Plugin PROPERTIES
  PREFIX "" INSTALL_RPATH ${LLVM_LIBRARY_DIR})
target_compile_options(FA4Plugin PRIVATE ${FA4_COMPONENT_OPTIONS})
target_precompile_headers(FA4Plugin REUSE_FROM FA4Precompiled)

# The components are linked as files, since as targets they would bring in a
# second MLIR beside the one that loads the plugin.
list(TRANSFORM FA4_COMPONENTS REPLACE ".+" "$<TARGET_FILE:\\0>"
  OUTPUT_VARIABLE archives)
add_dependencies(FA4Plugin ${FA4_COMPONENTS})
target_link_libraries(FA4Plugin PRIVATE
  -Wl,--start-group ${archives} -Wl,--end-group ${FA4_SHARED_UPSTREAM})
target_link_options(FA4Plugin PRIVATE LINKER:--gc-sections,--no-undefined)
