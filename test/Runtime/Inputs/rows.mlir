// A small lowered kernel that uses every kind of parameter, for testing the host side alone.
// One warp takes a row at a time: y[row] = 2 * x[row] + bias[row], with x loaded by TMA.
!rows = tensor<?x32xf32>
!shared = !llvm.ptr<3>
!global = !llvm.ptr<1>
#abi = #fa4_host.abi<threads = 32, shared_bytes = 256, params = [
  <tensor_map of 0 box [1, 32] swizzle 0>, <pointer of 1>, <pointer of 2>,
  <stride of 2 axis 0>, <extent of 2 axis 0>, <items>]>

gpu.module @fa4_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {
  llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>

  llvm.func @double(
      %x: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant},
      %bias: !global, %y: !global, %stride: i64, %rows: i32, %items: i32) attributes {nvvm.kernel} {
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c128 = llvm.mlir.constant(128 : i32) : i32
    %two = llvm.mlir.constant(2.0 : f32) : f32
    %tile = llvm.mlir.addressof @shared : !shared
    %barrier = llvm.getelementptr %tile[128] : (!shared) -> !shared, i8
    %lane = nvvm.read.ptx.sreg.tid.x : i32
    %first = nvvm.read.ptx.sreg.ctaid.x : i32
    %step = nvvm.read.ptx.sreg.nctaid.x : i32
    %end = llvm.intr.smin(%rows, %items) : (i32, i32) -> i32
    %leader = llvm.icmp "eq" %lane, %c0 : i32
    llvm.cond_br %leader, ^init, ^loop(%first, %c0 : i32, i32)
  ^init:
    nvvm.mbarrier.init %barrier, %c1 : !shared, i32
    nvvm.fence.mbarrier.init
    llvm.br ^loop(%first, %c0 : i32, i32)
  ^loop(%row: i32, %phase: i32):
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
    nvvm.barrier0
    %more = llvm.icmp "slt" %row, %end : i32
    llvm.cond_br %more, ^body, ^exit
  ^body:
    llvm.cond_br %leader, ^load, ^wait
  ^load:
    nvvm.mbarrier.arrive.expect_tx %barrier, %c128 : !shared, i32
    nvvm.cp.async.bulk.tensor.shared.cluster.global %tile, %x, %barrier, box[%c0, %row] {isCTAOnly = true} : !shared, !llvm.ptr
    llvm.br ^wait
  ^wait:
    %arrived = nvvm.mbarrier.try_wait %barrier, %phase : !shared, i32 -> i1
    llvm.cond_br %arrived, ^compute, ^wait
  ^compute:
    %x_at = llvm.getelementptr %tile[%lane] : (!shared, i32) -> !shared, f32
    %bias_at = llvm.getelementptr %bias[%row] : (!global, i32) -> !global, f32
    %value = llvm.load %x_at : !shared -> f32
    %addend = llvm.load %bias_at : !global -> f32
    %result = llvm.intr.fma(%two, %value, %addend) : (f32, f32, f32) -> f32
    %wide = llvm.zext %row : i32 to i64
    %offset = llvm.mul %wide, %stride : i64
    %y_row = llvm.getelementptr %y[%offset] : (!global, i64) -> !global, i8
    %y_at = llvm.getelementptr %y_row[%lane] : (!global, i32) -> !global, f32
    llvm.store %result, %y_at : f32, !global
    %next = llvm.add %row, %step : i32
    %flipped = llvm.xor %phase, %c1 : i32
    llvm.br ^loop(%next, %flipped : i32, i32)
  ^exit:
    llvm.return
  }
}

func.func @once(%x: !rows, %bias: tensor<?xf32>) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %biases = tensor.dim %bias, %c0 : tensor<?xf32>
  fa4_host.require_equal %biases, %rows, "bias's length", "x's rows"
  %empty = tensor.empty(%rows) : !rows
  %y = fa4_host.launch @fa4_kernels::@double items(%rows)
      ins(%x, %bias : !rows, tensor<?xf32>) outs(%empty : !rows) abi #abi
  return %y : !rows
}

// 4 * x + 3 * bias, by way of the workspace.
func.func @twice(%x: !rows, %bias: tensor<?xf32>) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %biases = tensor.dim %bias, %c0 : tensor<?xf32>
  fa4_host.require_equal %biases, %rows, "bias's length", "x's rows"
  %empty = tensor.empty(%rows) : !rows
  %half = fa4_host.launch @fa4_kernels::@double items(%rows)
      ins(%x, %bias : !rows, tensor<?xf32>) outs(%empty : !rows) abi #abi
  %y = fa4_host.launch persistent @fa4_kernels::@double items(%rows)
      ins(%half, %bias : !rows, tensor<?xf32>) outs(%empty : !rows) abi #abi
  return %y : !rows
}
