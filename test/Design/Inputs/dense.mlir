// Not causal, so the kernel is persistent.
!x = tensor<?x?x2x64xf16>

func.func @dense(%q: !x, %k: !x, %v: !x) -> !x {
  %o = fa4.attention %q, %k, %v : (!x, !x, !x) -> !x
  return %o : !x
}
