// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-pipe-allocate)))' --verify-diagnostics

gpu.module @kernels [#nvvm.target<chip = "sm_100a">] {
  // expected-error @below {{the schedule needs 263168 bytes of shared memory, but sm_100a has 232448: 8 x 32768 for ["k"]}}
  fa4_tile.kernel @shared_memory() {
    %k = fa4_pipe.ring ["k"] depth 8 : !fa4_pipe.channel<tensor<128x128xf16>, shared>
  }

  // expected-error @below {{the schedule needs 640 columns of tensor memory, but sm_100a has 512: 5 x 128 for ["s"]}}
  fa4_tile.kernel @tensor_memory() {
    %s = fa4_pipe.ring ["s"] depth 5 : !fa4_pipe.channel<tensor<128x128xf32>, tensor>
  }

  // expected-error @below {{the schedule needs 1152 threads, but a CTA has at most 1024}}
  fa4_tile.kernel @threads() {
    fa4_pipe.role "a" warps 32 registers 24 {}
    fa4_pipe.role "b" warps 1 registers 24 {}
  }

  fa4_tile.kernel @unequal_registers() {
    fa4_pipe.role "a" warps 1 registers 24 {}
    // expected-error @below {{roles "a" and "b" share a warpgroup, so they need equal registers, got 24 and 32}}
    fa4_pipe.role "b" warps 1 registers 32 {}
  }

  // expected-error @below {{the schedule needs 65536 registers, but a CTA of 384 threads has 64512}}
  fa4_tile.kernel @registers() {
    fa4_pipe.role "a" warps 8 registers 240 {}
    fa4_pipe.role "b" warps 1 registers 32 {}
  }
}
