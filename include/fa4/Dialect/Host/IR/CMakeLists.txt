fa4_add_dialect(Host fa4_host)
