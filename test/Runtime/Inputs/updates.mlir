// Launches whose outputs start as other tensors, around a kernel that adds 1 to
// the first `items` rows of its output.
!rows = tensor<?x4xi32>
!global = !llvm.ptr<1>
#abi = #fa4_host.abi<threads = 4, shared_bytes = 0, params = [<rows of 0>, <stride of 0 axis 0>]>

gpu.module @fa4_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  llvm.func @bump(%y: !global, %stride: i64) attributes {nvvm.kernel} {
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %column = nvvm.read.ptx.sreg.tid.x : i32
    %row = nvvm.read.ptx.sreg.ctaid.x : i32
    %wide = llvm.zext %row : i32 to i64
    %offset = llvm.mul %wide, %stride : i64
    %start = llvm.getelementptr %y[%offset] : (!global, i64) -> !global, i8
    %at = llvm.getelementptr %start[%column] : (!global, i32) -> !global, i32
    %old = llvm.load %at : !global -> i32
    %new = llvm.add %old, %c1 : i32
    llvm.store %new, %at : i32, !global
    llvm.return
  }
}

func.func @chain(%x: !rows) -> !rows {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %0 = fa4_host.launch @fa4_kernels::@bump items(%c1) outs(%x : !rows) abi #abi
  %1 = fa4_host.launch @fa4_kernels::@bump items(%c2) outs(%0 : !rows) abi #abi
  %2 = fa4_host.launch @fa4_kernels::@bump items(%c3) outs(%1 : !rows) abi #abi
  return %2 : !rows
}

// The second launch needs x as it was.
func.func @fork(%x: !rows) -> (!rows, !rows) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = fa4_host.launch @fa4_kernels::@bump items(%c1) outs(%x : !rows) abi #abi
  %1 = fa4_host.launch @fa4_kernels::@bump items(%c2) outs(%x : !rows) abi #abi
  return %0, %1 : !rows, !rows
}

// %1 is returned, so %2 is a copy of it.
func.func @branch(%x: !rows) -> (!rows, !rows) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = fa4_host.launch @fa4_kernels::@bump items(%c1) outs(%x : !rows) abi #abi
  %1 = fa4_host.launch @fa4_kernels::@bump items(%c2) outs(%0 : !rows) abi #abi
  %2 = fa4_host.launch @fa4_kernels::@bump items(%c1) outs(%1 : !rows) abi #abi
  return %1, %2 : !rows, !rows
}

// A row of the workspace for each SM, and as many rows of x updated.
func.func @per_sm(%x: !rows) -> !rows {
  %sms = fa4_host.sm_count : index
  %empty = tensor.empty(%sms) : !rows
  %0 = fa4_host.launch cleared @fa4_kernels::@bump items(%sms) outs(%empty : !rows) abi #abi
  %1 = fa4_host.launch @fa4_kernels::@bump items(%sms) outs(%x : !rows) abi #abi
  return %1 : !rows
}
