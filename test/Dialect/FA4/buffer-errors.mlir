// RUN: fa4-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<4xf32>) {
  // expected-error @below {{expected a tensor for each of its 1 operands, but got 0}}
  fa4.on_buffers %x : (memref<4xf32>) -> () {
    fa4.return
  }
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @below {{expected the tensor for result 0 to be 'tensor<5xf32>', but got 'tensor<4xf32>'}}
  %y = fa4.on_buffers %x : (memref<4xf32>) -> memref<5xf32> {
  ^bb0(%t: tensor<4xf32>):
    fa4.return %t : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @below {{expected dense results}}
  %y = fa4.on_buffers %x : (memref<4xf32>) -> memref<4xf32, strided<[2]>> {
  ^bb0(%t: tensor<4xf32>):
    fa4.return %t : tensor<4xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected its body to end in 'fa4.return'}}
  fa4.on_buffers : () -> () {
    llvm.unreachable
  }
  return
}
