fa4_add_passes(Work)
