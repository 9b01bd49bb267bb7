// The kernels that rotate agree with --fa4-decompose, on both chips.

// DEFINE: %{name} =
// DEFINE: %{check} = fa4-run %s --function=%{name} --check --simulate --batch=2 --queries=9 --keys=40 --chip=sm_100a | FileCheck %s --check-prefix=%{name} \
// DEFINE:   && fa4-run %s --function=%{name} --check --simulate --batch=2 --queries=9 --keys=40 --chip=sm_90a | FileCheck %s --check-prefix=%{name}

!q = tensor<?x?x3x72xf16>
!k = tensor<?x2x64xbf16>
!codes = tensor<?x16x2x64xf4E2M1FN>
!scales = tensor<?x16x2x4xf8E4M3FN>

// REDEFINE: %{name} = alone
// RUN: %{check}
// alone: relative L2 error 0.00e+00
func.func @alone(%q: !q, %cos: tensor<?x5xf16>, %sin: tensor<?x5xf16>, %at: tensor<?x?xi32>) -> !q {
  %r = fa4.rotate %q, %cos, %sin, %at : (!q, tensor<?x5xf16>, tensor<?x5xf16>, tensor<?x?xi32>) -> !q
  return %r : !q
}

// REDEFINE: %{name} = appended
// RUN: %{check}
// appended-COUNT-2: differing codes 0.00e+00

// RUN: fa4-opt %s --compile-to=tile | FileCheck %s --check-prefix=FUSED
// FUSED-LABEL: func.func @appended
// FUSED:       fa4_host.launch
// FUSED-NOT:   fa4_host.launch
// FUSED:       return
func.func @appended(%k: !k, %cos: tensor<?x32xbf16>, %sin: tensor<?x32xbf16>, %at: tensor<?xi32>,
                    %slots: tensor<?xi32>, %codes: !codes, %scales: !scales, %global: tensor<f32>)
    -> (!codes, !scales) {
  %r = fa4.rotate %k, %cos, %sin, %at {interleaved}
      : (!k, tensor<?x32xbf16>, tensor<?x32xbf16>, tensor<?xi32>) -> !k
  %c, %s = fa4.append %r, %slots, %codes scales(%scales) global_scale(%global)
      : (!k, tensor<?xi32>, !codes, !scales, tensor<f32>) -> (!codes, !scales)
  return %c, %s : !codes, !scales
}
