# The tables are compiled in as text.
file(GLOB paths CONFIGURE_DEPENDS *.mlir)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
set(tables "")
foreach(path ${paths})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND tables "{\"${name}\", R\"mlir(${text})mlir\"},\n")
endforeach()
file(CONFIGURE OUTPUT Tables.inc CONTENT "@tables@" @ONLY)

fa4_add_library(FA4Schedules LINK_LIBS FA4Support FA4TileTransforms MLIRParser)
target_include_directories(FA4Schedules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
