// RUN: fa4-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<8xf32>, %n: index) {
  // expected-error @below {{refers to an undefined kernel @kernels::@missing}}
  %0 = fa4_host.launch @kernels::@missing items(%n) outs(%x : tensor<8xf32>)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{must have at least one output}}
  "fa4_host.launch"(%n) <{kernel = @f, operandSegmentSizes = array<i32: 1, 0, 0>}> : (index) -> ()
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %n: index) {
  // expected-error @below {{parameter 1 must name one of 1 tensors, got 1}}
  %0 = fa4_host.launch @f items(%n) outs(%x : tensor<8xf32>)
      abi <threads = 32, shared_bytes = 0, params = [<items>, <pointer of 1>]>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %n: index) {
  // expected-error @below {{parameter 0 must name one of 1 axes, got 1}}
  %0 = fa4_host.launch @f items(%n) outs(%x : tensor<8xf32>)
      abi <threads = 32, shared_bytes = 0, params = [<stride of 0 axis 1>]>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %n: index) {
  // expected-error @below {{parameter 0 must have a box of 1 axes, got 2}}
  %0 = fa4_host.launch @f items(%n) outs(%x : tensor<8xf32>)
      abi <threads = 32, shared_bytes = 0, params = [<tensor_map of 0 box [1, 8] swizzle 0>]>
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>, %n: index) {
  // expected-error @below {{parameter 0 must have a box of 2 axes, got 3}}
  %0 = fa4_host.launch @f items(%n) outs(%x : tensor<8x8xf32>)
      abi <threads = 32, shared_bytes = 0, params = [<ragged_map of 0 axis 0 box [8, 1, 8] swizzle 0>]>
  return
}

// -----

// expected-error @below {{expected a ragged axis before the last of 2, got 1}}
#attr = #fa4_host.param<ragged_map of 0 axis 1 box [1, 8] swizzle 0>

// -----

// expected-error @below {{expected a ragged box to have extent 1 on axis 0, got 2}}
#attr = #fa4_host.param<ragged_map of 0 axis 1 box [2, 16, 8] swizzle 0>

// -----

// expected-error @below {{expected a box of 1 to 5 axes, got 0}}
#attr = #fa4_host.param<tensor_map of 0 box [] swizzle 0>

// -----

// expected-error @below {{expected box extents of 1 to 256, got 512}}
#attr = #fa4_host.param<tensor_map of 0 box [512] swizzle 0>

// -----

// expected-error @below {{expected a swizzle of 0, 32, 64 or 128 bytes, got 16}}
#attr = #fa4_host.param<tensor_map of 0 box [8] swizzle 16>

// -----

// expected-error @below {{expected 1 to 1024 threads, got 0}}
#attr = #fa4_host.abi<threads = 0, shared_bytes = 0>

// -----

// expected-error @below {{expected 0 to 2^31 - 1 bytes of shared memory, got -1}}
#attr = #fa4_host.abi<threads = 32, shared_bytes = -1>
