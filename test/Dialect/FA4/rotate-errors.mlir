// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!k = tensor<?x2x64xbf16>
func.func @too_many_pairs(%k: !k, %t: tensor<?x33xf32>, %at: tensor<?xi32>) {
  // expected-error @+1 {{expected pairs of cos to be from 1 to 32, but got 33}}
  %r = fa4.rotate %k, %t, %t, %at : (!k, tensor<?x33xf32>, tensor<?x33xf32>, tensor<?xi32>) -> !k
  return
}

// -----

!k = tensor<?x2x64xbf16>
func.func @dynamic_pairs(%k: !k, %t: tensor<?x?xf32>, %at: tensor<?xi32>) {
  // expected-error @+1 {{expected pairs of cos to be static}}
  %r = fa4.rotate %k, %t, %t, %at : (!k, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?xi32>) -> !k
  return
}

// -----

!k = tensor<?x2x64xbf16>
!t = tensor<?x8xf32>
func.func @another_result(%k: !k, %t: !t, %at: tensor<?xi32>) {
  // expected-error @+1 {{expected a result of type 'tensor<?x2x64xbf16>'}}
  %r = fa4.rotate %k, %t, %t, %at : (!k, !t, !t, tensor<?xi32>) -> tensor<?x2x64xf16>
  return
}
