fa4_add_library(FA4Run
  LINK_LIBS
  FA4Execution
  FA4Transforms
  MLIRAffineToStandard
  MLIRArithTransforms
  MLIRBufferizationTransforms
  MLIRExecutionEngine
  MLIRLinalgTransforms
  MLIRMemRefTransforms
  MLIRParser
  MLIRSCFTransforms
  MLIRTensorTransforms
)

# MLIR's execution engine refers to it in those builds of LLVM that have it.
target_link_libraries(FA4Run PUBLIC $<TARGET_NAME_IF_EXISTS:LLVMPerfJITEvents>)
