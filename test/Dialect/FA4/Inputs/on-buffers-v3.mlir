!t = tensor<1x?x2x64xbf16>
!m = memref<1x?x2x64xbf16>
func.func @stored(%x: !m) -> !m {
  %o = fa4.on_buffers %x : (!m) -> !m {
  ^bb0(%q: !t):
    %y = fa4.attention %q, %q, %q {causal} : (!t, !t, !t) -> !t
    fa4.return %y : !t
  }
  return %o : !m
}
