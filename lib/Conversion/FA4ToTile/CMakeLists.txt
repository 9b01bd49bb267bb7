# Each folder includes only those before it: Kernel, Sequences, Softmax, Masks, Plan,
# Merge, Streaming, Forward, Backward.
fa4_add_library(FA4ToTile NESTED
  LINK_LIBS FA4Dialect FA4HostDialect FA4Schedules FA4Sizes FA4TileTransforms
  FA4Transforms FA4WorkDialect MLIRTensorDialect)
