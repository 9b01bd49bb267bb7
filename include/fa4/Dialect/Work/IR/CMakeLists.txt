fa4_add_dialect(Work fa4_work)
