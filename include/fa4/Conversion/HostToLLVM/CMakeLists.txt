fa4_add_passes(HostToLLVM)
