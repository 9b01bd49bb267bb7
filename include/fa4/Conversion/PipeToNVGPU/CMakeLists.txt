fa4_add_passes(PipeToNVGPU)
