# libfa4rt.so depends on neither LLVM nor the CUDA toolkit.
find_package(Threads REQUIRED)

add_library(fa4rt SHARED
  Arguments.cpp Constants.cpp Context.cpp Counters.cpp DeviceBuffers.cpp Driver.cpp Error.cpp
  Launch.cpp LoadOnly.cpp Memory.cpp Overlap.cpp Persistence.cpp Resident.cpp Staging.cpp
  Synchronize.cpp Tensor.cpp TensorMap.cpp Views.cpp)
set_target_properties(fa4rt PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(fa4rt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(fa4rt PRIVATE LINKER:--no-undefined)
