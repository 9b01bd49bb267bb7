// RUN: fa4-opt %s --fa4-convert-to-work | fa4-opt | FileCheck %s --implicit-check-not=fa4.classify

!q = tensor<?x?x8x64xf16>
!kv = tensor<?x?x2x64xf16>
!lse = tensor<?x8x?xf32>

// The sinks go to the finish, the causal mask becomes a region, and an unused LSE is dropped.
// CHECK-LABEL: @causal
// CHECK:      fa4_host.require_equal
// CHECK:      %[[O:.+]], %[[MAX:.+]], %[[SUM:.+]] = fa4_work.partial_attention query(%arg0) key(%arg1) value(%arg1)
// CHECK-SAME:   {element = f16, num_splits = 2 : i64, scale = 1.250000e-01 : f32}
// CHECK-SAME:   -> (tensor<?x8x64xf32>, tensor<8x?xf32>, tensor<8x?xf32>) mask_mod
// CHECK:      fa4_work.finish %[[O]], %[[MAX]], %[[SUM]] sizes({{.*}}) sinks(%arg2) : ({{.*}}) -> tensor<?x?x8x64xf16>
func.func @causal(%q: !q, %kv: !kv, %sinks: tensor<8xf32>) -> !q {
  %o, %lse = fa4.attention %q, %kv, %kv sinks(%sinks) {causal, num_splits = 2}
      : (!q, !kv, !kv, tensor<8xf32>) -> (!q, !lse)
  return %o : !q
}

// CHECK-LABEL: @unsolved
// CHECK: %[[MAP:.+]] = fa4.classify %arg0, %arg1
// CHECK: fa4_work.partial_attention {{.*}} tile_map(%[[MAP]])
func.func @unsolved(%q: !q, %kv: !kv, %keep: tensor<?x?xi1>) -> !q {
  %o = fa4.attention %q, %kv, %kv mask(%keep) : (!q, !kv, !kv, tensor<?x?xi1>) -> !q
  return %o : !q
}
