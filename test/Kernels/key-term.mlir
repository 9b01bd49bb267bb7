// A key_term takes shared memory that Blackwell's usual schedules at these dims do not leave.

// DEFINE: %{run} = fa4-run - --chip=sm_100a --simulate --check
// RUN: sed 's/DIM/128/; s/MASK//' %s | %{run}
// RUN: sed 's/DIM/128/; s/MASK/causal/' %s | %{run}
// RUN: sed 's/DIM/192/; s/MASK//' %s | %{run}
// RUN: sed 's/DIM/192/; s/MASK/causal/' %s | %{run}

!qk = tensor<1x420x2xDIMxbf16>
!v = tensor<1x420x2x128xbf16>
!terms = tensor<1x2x420xf32>

func.func @attention(%q: !qk, %k: !qk, %v: !v, %terms: !terms) -> !v {
  %o = fa4.attention %q, %k, %v key_term(%terms) {MASK} : (!qk, !qk, !v, !terms) -> !v
  return %o : !v
}
