fa4_add_library(FA4Raise
  LINK_LIBS FA4Dialect MLIRAffineUtils MLIRLinalgDialect MLIRMathDialect MLIRPass)
