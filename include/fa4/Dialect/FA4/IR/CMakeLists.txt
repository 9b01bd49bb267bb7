fa4_add_dialect(FA4 fa4)
