"""Prints a kernel with two chains of ops, in which each op uses the one before it twice."""

DEPTH = 60
TILE = "tensor<128x8xf32>"

scalars = "\n".join(f"%n{i + 1} = arith.addi %n{i}, %n{i} : i32" for i in range(DEPTH))
tiles = "\n".join(f"%t{i + 1} = arith.mulf %t{i}, %t{i} : {TILE}" for i in range(DEPTH))

print(f"""
#role = #fa4_tile.role<name = "r", warps = 4, registers = 64, steps = ["y"]>
!view = !fa4_tile.view<?x8xf32>
gpu.module @kernels [#nvvm.target<chip = "sm_90a", features = "+ptx86">] {{
  fa4_tile.kernel @k(%y: !view) schedule #fa4_tile.schedule<roles = [#role]> {{
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %trips = fa4_tile.trip_count %c1
    %item = fa4_tile.work_item
    %seed = arith.sitofp %item : i32 to f32
    %t0 = fa4_tile.broadcast %seed : f32 -> {TILE}
    scf.for %n0 = %c0 to %trips step %c1 : i32 {{
      {scalars}
      {tiles}
      %lengths = fa4_tile.iota %n{DEPTH} : tensor<128xi32>
      %mask = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> tensor<128x8xi1>
      %x = fa4_tile.mask %t{DEPTH}, %mask pending %n{DEPTH} : {TILE}, tensor<128x8xi1>
      fa4_tile.store "y" %x, %y[%c0, %c0] axis 0 : {TILE} -> !view
    }}
  }}
}}
""")
