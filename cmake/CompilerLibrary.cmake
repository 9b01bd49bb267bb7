# libFA4.so: every component, with MLIR and LLVM inside. It exports only the C
# API, so it can share a process with another copy of LLVM.

get_property(FA4_COMPONENTS GLOBAL PROPERTY FA4_COMPONENTS)
list(TRANSFORM FA4_COMPONENTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>"
  OUTPUT_VARIABLE objects)
set(exports ${CMAKE_CURRENT_LIST_DIR}/Exports.map)

add_library(FA4 SHARED ${objects})
set_target_properties(FA4 PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_libraries(FA4 PRIVATE ${FA4_COMPONENTS} ${FA4_LLVM_LIBS})
target_link_options(FA4 PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--as-needed,--no-undefined
  LINKER:--build-id=sha1 # The kernel cache tells compilers apart by it.
  -static-libstdc++ -static-libgcc)
