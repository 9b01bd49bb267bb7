fa4_add_library(FA4PipeToNVGPU NESTED
  LINK_LIBS FA4Dialect FA4HostDialect FA4PipeTransforms MLIRMemRefDialect MLIRNVGPUDialect
  MLIRNVVMDialect)
