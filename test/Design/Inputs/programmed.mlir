!x = tensor<?x?x2x128xbf16>

func.func @programmed(%q: !x, %k: !x, %v: !x, %mask: tensor<?x?xi1>) -> !x {
  %o = fa4.attention %q, %k, %v mask(%mask) {causal, softcap = 50.0 : f32}
      : (!x, !x, !x, tensor<?x?xi1>) -> !x
  return %o : !x
}
