fa4_add_passes(Tile)
