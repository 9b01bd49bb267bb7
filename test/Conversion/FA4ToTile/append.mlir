// RUN: fa4-opt %s --fa4-tile | FileCheck %s

!new = tensor<?x2x64xbf16>
!slots = tensor<?xi32>
!cache = tensor<?x16x2x64xbf16>
!mean = tensor<?x2x64xf32>

// CHECK-LABEL: func @paired(
// CHECK:       %[[R:.*]]:2 = fa4_host.launch {{.*}}append{{.*}} ins(%arg2, %arg0, %arg1 : {{.*}} outs(%arg3, %arg4 :
// CHECK-NEXT:  return %[[R]]#0, %[[R]]#1
func.func @paired(%k: !new, %v: !new, %slots: !slots, %keys: !cache, %values: !cache) -> (!cache, !cache) {
  %a = fa4.append %k, %slots, %keys : (!new, !slots, !cache) -> !cache
  %b = fa4.append %v, %slots, %values : (!new, !slots, !cache) -> !cache
  return %a, %b : !cache, !cache
}

// What reads the first cache waits for the shared kernel.
// CHECK-LABEL: func @read_between(
// CHECK:       %[[R:.*]]:2 = fa4_host.launch {{.*}}append
// CHECK:       fa4_host.launch {{.*}}partial_mean{{.*}} ins(%[[R]]#0 :
func.func @read_between(%x: !new, %slots: !slots, %keys: !cache, %values: !cache) -> (!mean, !cache) {
  %a = fa4.append %x, %slots, %keys : (!new, !slots, !cache) -> !cache
  %mean = fa4.mean %a : (!cache) -> !mean
  %b = fa4.append %x, %slots, %values : (!new, !slots, !cache) -> !cache
  return %mean, %b : !mean, !cache
}

// CHECK-LABEL: func @dependent(
// CHECK:       %[[A:.*]] = fa4_host.launch {{.*}}append{{.*}} outs(%arg3 :
// CHECK:       fa4_host.launch {{.*}}append{{.*}} outs(%[[A]] :
func.func @dependent(%k: !new, %v: !new, %slots: !slots, %cache: !cache) -> !cache {
  %a = fa4.append %k, %slots, %cache : (!new, !slots, !cache) -> !cache
  %b = fa4.append %v, %slots, %a : (!new, !slots, !cache) -> !cache
  return %b : !cache
}

// CHECK-LABEL: func @other_slots(
// CHECK:       fa4_host.launch {{.*}} ins(%arg1, %arg0 : {{.*}} outs(%arg3 :
// CHECK:       fa4_host.launch {{.*}} ins(%arg2, %arg0 : {{.*}} outs(%arg4 :
func.func @other_slots(%x: !new, %some: !slots, %others: !slots, %keys: !cache, %values: !cache) -> (!cache, !cache) {
  %a = fa4.append %x, %some, %keys : (!new, !slots, !cache) -> !cache
  %b = fa4.append %x, %others, %values : (!new, !slots, !cache) -> !cache
  return %a, %b : !cache, !cache
}

// CHECK-LABEL: func @unused(
// CHECK:       fa4_host.launch {{.*}} outs(%arg3 : tensor<?x16x2x64xbf16>)
// CHECK-NEXT:  return
func.func @unused(%x: !new, %slots: !slots, %keys: !cache, %values: !cache) -> !cache {
  %a = fa4.append %x, %slots, %keys : (!new, !slots, !cache) -> !cache
  %b = fa4.append %x, %slots, %values : (!new, !slots, !cache) -> !cache
  return %b : !cache
}
