fa4_add_library(FA4HostToLLVM NESTED
  LINK_LIBS
  FA4HostDialect
  FA4Target
  FA4Transforms
  MLIRAffineUtils
  MLIRArithToLLVM
  MLIRArithTransforms
  MLIRConvertToLLVMPass
  MLIRFuncDialect
  MLIRNVGPUToNVVM
  MLIRReconcileUnrealizedCasts
  MLIRSCFToControlFlow
  MLIRTensorDialect
)
