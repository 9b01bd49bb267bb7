fa4_add_passes(Pipe)
