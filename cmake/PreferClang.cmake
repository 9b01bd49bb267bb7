# Selects clang 22 unless the user chose a compiler. Include before project().

# scikit-build sets CXX to whatever built Python.
if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(FA4_CLANG clang-22)
  find_program(FA4_CLANGXX clang++-22)
  if(FA4_CLANG AND FA4_CLANGXX)
    set(CMAKE_C_COMPILER ${FA4_CLANG})
    set(CMAKE_CXX_COMPILER ${FA4_CLANGXX})
  endif()
endif()
