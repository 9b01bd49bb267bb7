fa4_add_passes(LinalgToFA4)
