fa4_add_dialect(Tile fa4_tile)
