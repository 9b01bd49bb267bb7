# Finds MLIR 22 and arranges for it, and LLVM, to be linked statically.

find_package(MLIR CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "fa4 needs MLIR 22. Set MLIR_DIR to your own, or on Debian 12 "
    "install the BUILD_PACKAGES of the Makefile, as `make setup` does.")
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "fa4 needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_PACKAGE_VERSION}")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# lld relinks the compiler in about a second.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld FA4_HAVE_LLD)
if(FA4_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()

llvm_map_components_to_libnames(FA4_LLVM_LIBS
  BitWriter Coroutines FrontendOpenMP ipo IRReader Linker Passes
  NVPTXCodeGen NVPTXDesc NVPTXInfo OrcJIT native)

# In a distribution's packages MLIR's archives depend on libLLVM.so. Point that
# target at LLVM's archives, and keep the shared libraries for the plugin.
if(TARGET LLVM AND TARGET MLIR)
  get_target_property(llvm_shared LLVM LOCATION)
  get_target_property(mlir_shared MLIR LOCATION)
  set(FA4_SHARED_UPSTREAM ${mlir_shared} ${llvm_shared})

  get_target_property(llvm_support LLVMSupport LOCATION)
  get_target_property(configurations LLVM IMPORTED_CONFIGURATIONS)
  foreach(configuration ${configurations})
    set_property(TARGET LLVM
      PROPERTY IMPORTED_LOCATION_${configuration} ${llvm_support})
  endforeach()
  set_property(TARGET LLVM PROPERTY INTERFACE_LINK_LIBRARIES ${FA4_LLVM_LIBS})
  set_property(TARGET MLIRExecutionEngine PROPERTY INTERFACE_LINK_LIBRARIES
    MLIRExecutionEngineUtils MLIRTargetLLVMIRExport)
  # Where fa4 is installed, that name is the shared library again, as MLIR expects.
  set(FA4_LLVM_LIBS LLVM)
endif()

# Not every system that the wheel goes to has zstd.
if(TARGET zstd::libzstd_shared AND TARGET zstd::libzstd_static)
  get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE libzstd_shared libzstd_static)
  set_property(TARGET LLVMSupport PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
endif()
