fa4_add_passes(FA4ToWork)
