fa4_add_passes(TileToPipe)
