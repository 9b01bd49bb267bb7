fa4_add_dialect(Pipe fa4_pipe)
