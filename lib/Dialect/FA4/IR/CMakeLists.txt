fa4_add_library(FA4Dialect
  LINK_LIBS MLIRArithDialect MLIRIR MLIRMathDialect MLIRSideEffectInterfaces
  MLIRTensorDialect)
