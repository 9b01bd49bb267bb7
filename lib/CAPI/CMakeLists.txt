fa4_add_library(FA4CAPI LINK_LIBS FA4Execution FA4Support MLIRParser)

add_subdirectory(Registration)
