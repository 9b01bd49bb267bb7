fa4_add_library(FA4Transforms
  LINK_LIBS FA4Dialect MLIRLinalgDialect MLIRMathDialect MLIRPass
  MLIRSCFDialect)
