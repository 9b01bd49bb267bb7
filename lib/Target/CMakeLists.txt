fa4_add_library(FA4Target
  LINK_LIBS
  FA4Support
  MLIRBuiltinToLLVMIRTranslation
  MLIRGPUToLLVMIRTranslation
  MLIRLLVMToLLVMIRTranslation
  MLIRNVVMToLLVMIRTranslation
  MLIRTargetLLVMIRExport
  ${FA4_LLVM_LIBS}
)

add_subdirectory(HostCode)
