fa4_add_library(FA4ToTile
  LINK_LIBS FA4Dialect FA4HostDialect FA4Schedules FA4TileTransforms
  FA4Transforms MLIRTensorDialect)
