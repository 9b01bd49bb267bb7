# The functions with which a folder adds itself to the build.

# Adds each given folder that has a CMakeLists.txt, and searches the children
# of those that have none.
function(fa4_add_subdirectories)
  foreach(folder ${ARGN})
    cmake_path(ABSOLUTE_PATH folder)
    file(GLOB_RECURSE lists CONFIGURE_DEPENDS ${folder}/CMakeLists.txt)
    list(TRANSFORM lists REPLACE "CMakeLists.txt$" "")
    list(SORT lists) # A parent sorts before its children.
    set(added "")
    foreach(candidate ${lists})
      string(FIND "${candidate}" "${added}" position)
      if(NOT added OR NOT position EQUAL 0)
        add_subdirectory(${candidate})
        set(added ${candidate})
      endif()
    endforeach()
  endforeach()
endfunction()

# Every generated header. Components wait for all of them.
add_custom_target(fa4-headers)

# Generates <stem>.h.inc and <stem>.cpp.inc from a TableGen file.
macro(_fa4_tablegen source stem generator)
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${stem}.h.inc -gen-${generator}-decls ${ARGN})
  mlir_tablegen(${stem}.cpp.inc -gen-${generator}-defs ${ARGN})
endmacro()

macro(_fa4_add_tablegen_target target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(fa4-headers ${target})
endmacro()

# fa4_add_dialect(Tile fa4_tile) generates Tile{Dialect,Ops,Types,Attrs} from
# TileOps.td, and TileEnums and TileInterfaces from files of those names if
# they exist.
function(fa4_add_dialect name dialect)
  _fa4_tablegen(${name}Ops.td ${name}Dialect dialect -dialect=${dialect})
  _fa4_tablegen(${name}Ops.td ${name}Ops op)
  _fa4_tablegen(${name}Ops.td ${name}Types typedef -typedefs-dialect=${dialect})
  _fa4_tablegen(${name}Ops.td ${name}Attrs attrdef -attrdefs-dialect=${dialect})
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.td)
  if(${name}Enums.td IN_LIST sources)
    _fa4_tablegen(${name}Enums.td ${name}Enums enum)
  endif()
  if(${name}Interfaces.td IN_LIST sources)
    _fa4_tablegen(${name}Interfaces.td ${name}Interfaces op-interface)
  endif()
  _fa4_add_tablegen_target(FA4${name}IncGen)
endfunction()

# fa4_add_passes(Tile) generates Passes.h.inc, with registerTilePasses(), from
# Passes.td.
function(fa4_add_passes name)
  set(LLVM_TARGET_DEFINITIONS Passes.td)
  mlir_tablegen(Passes.h.inc -gen-pass-decls -name ${name})
  _fa4_add_tablegen_target(FA4${name}PassesIncGen)
endfunction()

# A precompiled header serves only sources built with the same options. The
# compiler's time goes to MLIR and LLVM, so its own code is optimized lightly.
set(FA4_COMPONENT_OPTIONS
  $<$<CONFIG:Release>:-O1> -fno-exceptions -fvisibility-inlines-hidden
  -ffunction-sections -fdata-sections)

file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(FA4Precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_compile_options(FA4Precompiled PRIVATE ${FA4_COMPONENT_OPTIONS})
target_precompile_headers(FA4Precompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# fa4_add_library(Name [sources...] [NESTED] [SEPARATE] [DEPENDS targets...] [LINK_LIBS libs...])
# adds a component of the compiler: a static library that, unless SEPARATE, also
# becomes part of libFA4.so. Without sources it takes every .cpp file in the folder.
# With NESTED it takes those of the folders below too, and includes start at its own folder.
function(fa4_add_library name)
  cmake_parse_arguments(ARG "NESTED;SEPARATE" "" "DEPENDS;LINK_LIBS" ${ARGN})
  set(sources ${ARG_UNPARSED_ARGUMENTS})
  if(NOT sources)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  endif()
  if(ARG_NESTED)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(${name} STATIC ${sources})
  if(ARG_NESTED)
    target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  add_dependencies(${name} fa4-headers ${ARG_DEPENDS})
  target_compile_options(${name} PRIVATE ${FA4_COMPONENT_OPTIONS})
  target_precompile_headers(${name} REUSE_FROM FA4Precompiled)
  target_link_libraries(${name} PUBLIC ${ARG_LINK_LIBS})
  set_property(GLOBAL APPEND PROPERTY FA4_ARCHIVES ${name})
  if(NOT ARG_SEPARATE)
    set_property(GLOBAL APPEND PROPERTY FA4_COMPONENTS ${name})
  endif()
endfunction()

# fa4_add_tool(name sources...) adds a thin main over libFA4.so.
function(fa4_add_tool name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE FA4)
endfunction()
