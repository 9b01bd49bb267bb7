// Causal attention within packed documents. The mask depends on data, so a small kernel first
// classifies its tiles, and those between two documents are never loaded.
!q = tensor<?x?x32x128xbf16>
!kv = tensor<?x?x8x128xbf16>
!ids = tensor<?x?xi32>

func.func @documents(%q: !q, %k: !kv, %v: !kv, %ids: !ids) -> !q {
  %o = fa4.attention %q, %k, %v {causal} : (!q, !kv, !kv) -> !q
      mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %sequence = arith.index_cast %b : i32 to index
    %query = arith.index_cast %i : i32 to index
    %key = arith.index_cast %j : i32 to index
    %query_document = tensor.extract %ids[%sequence, %query] : !ids
    %key_document = tensor.extract %ids[%sequence, %key] : !ids
    %keep = arith.cmpi eq, %query_document, %key_document : i32
    fa4.yield %keep : i1
  }
  return %o : !q
}
