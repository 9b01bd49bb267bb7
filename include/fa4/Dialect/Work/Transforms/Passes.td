// The rewrites that divide the work of attention, in the order they run.

#ifndef FA4_DIALECT_WORK_PASSES_TD
#define FA4_DIALECT_WORK_PASSES_TD

include "fa4/Schedules/Options.td"

class WorkPass<string name> : Pass<"fa4-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::fa4::work::WorkDialect"];
}

defvar HostDialects = ["::mlir::arith::ArithDialect", "::mlir::fa4::host::HostDialect",
                       "::mlir::tensor::TensorDialect"];

def FuseDequantizePass : WorkPass<"fuse-dequantize"> {
  let summary = "Let attention read quantized operands as they are stored";
  let description = [{
    ```mlir
    // Before
    %k = fa4.dequantize %codes, %scales, %global
    partial_attention query(%q) key(%k) value(%v)
    // After
    partial_attention query(%q) key(%codes, %scales, %global) value(%v)
    ```
  }];
}

def FindValueInKeyPass : WorkPass<"find-value-in-key"> {
  let summary = "Let latent attention take its value from the tiles of its key";
  let description = [{
    The value must be the key, or a slice of its first channels. Only the `wide`
    kernel takes it from there.

    ```mlir
    // Before
    %v = tensor.extract_slice %k[0, 0, 0, 0] [%batch, %keys, 1, 512] [1, 1, 1, 1]
    partial_attention query(%q) key(%k) value(%v)
    // After
    partial_attention query(%q) key(%k) value(%k) {value_in_key = 512}
    ```
  }];
}

def DeferQueryTermPass : WorkPass<"defer-query-term"> {
  let summary = "Take a term that a whole row shares out of the loop";
  let description = [{
    Such a term changes no weight, so it shows only in the LSE, and is dropped if
    there is none. It stays if a `score_mod` or sinks need the true scores.

    ```mlir
    // Before
    %o, %max, %sum = partial_attention ... query_term(%t)
    finish %o, %max, %sum
    // After
    %o, %max, %sum = partial_attention ...
    finish %o, %max, %sum query_term(%t)
    ```
  }];
}

def SeparateDecodePass : WorkPass<"separate-decode"> {
  let summary = "Give sequences of a few queries a partial attention of their own";
  let description = [{
    A sequence's rows are its queries times the heads of a GQA group. Up to 16 rows
    suit the `decode` kernel, or 32 over a quantized cache, and up to the rows of one
    MMA the `extend` kernel. An op whose sequences are all expected to suit one of
    those is marked so. One that may have longer sequences too becomes two ops.
    The `wide` kernel takes all the sequences of an op that needs it.

    ```mlir
    // Before
    %all:3 = partial_attention ... cu_seqlens_q(%offsets)
    %out = finish %all
    // After
    %short:3 = partial_attention ... kernel extend {max_queries = 16}
    %long:3 = partial_attention ... {min_queries = 17}
    %out = finish %short, %long
    ```
  }];
  let options = [!head(ScheduleOptions)];
}

def WidenOncePass : WorkPass<"widen-once"> {
  let summary = "Widen quantized operands ahead of a prefill that reads them many times";
  let description = [{
    Otherwise each work item widens its keys again. The host takes this way if a KV
    head has 1536 rows for each sequence, and the copies need at most 512 MiB. Under a
    window, or any mask with several bounds, the queries must also be at least a
    quarter of the keys.

    ```mlir
    // Before
    partial_attention key(%codes, %scales, %global) ...
    // After
    partial_attention key(%codes, %scales, %global) ... when(%does_not_pay)
    %wide = fa4_work.widen %codes scales(%scales) when(%pays)
    partial_attention key(%wide, %global) ... when(%pays)
    ```
  }];
  let options = [!head(ScheduleOptions)];
  let dependentDialects = HostDialects;
}

def SelectSchedulePass : WorkPass<"select-schedule"> {
  let summary = "Give each partial attention its schedule, and the types of its factors";
  let description = [{
    The schedule is the first entry of the chip's table that matches the op. The
    tuning table amends it, and then the op's own `fa4_tile.schedule` or
    `fa4_tile.decode_schedule`. A quantized operand is widened unless the
    schedule's kind of MMA takes it as it is.

    ```mlir
    // Before
    partial_attention query(%q) key(%codes, %scales, %global) value(%v)
    // After
    partial_attention ... {factors = [bf16, bf16, bf16, bf16],
                           schedule = #fa4_tile.schedule<name = "widening_128", ...>}
    ```
  }];
  let options = ScheduleOptions;
  let dependentDialects = ["::mlir::fa4::work::WorkDialect", "::mlir::gpu::GPUDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def AddAlternativesPass : WorkPass<"add-alternatives"> {
  let summary = "Let the host pick among several tile shapes, by the sizes of a call";
  let description = [{
    This applies to a dense op whose hints, or static sizes, give it at most 4096
    queries or keys. It gets a copy for each of its schedule's `alternatives`, and one
    whose heads are packed and whose keys are split. Each call runs the one with the
    least estimated time.

    ```mlir
    // Before
    %a:3 = partial_attention ... {max_seqlen_k = 256}
    // After
    %best = ...
    %a:3 = partial_attention ... when(%is_0) {schedule = <rows = 192, keys = 128>}
    %b:3 = partial_attention ... when(%is_1) {schedule = <rows = 128, keys = 80>}
    %c:3 = partial_attention ... when(%is_2) {schedule = <split_keys = true>}
    ```
  }];
  let options = ScheduleOptions;
  let dependentDialects = HostDialects;
}

def ReadInTilesPass : WorkPass<"read-in-tiles"> {
  let summary = "Let a dense bias or mask tensor arrive by TMA";
  let description = [{
    A tensor that a region indexes by query and key can be loaded a tile at a time,
    but only if it is aligned. So the op gets a copy that does that, if the chip's
    table has a schedule for it, and each call picks one of the two.

    ```mlir
    // Before
    %a:3 = partial_attention ... score_mod(...) { tensor.extract %bias[%i, %j] }
    // After
    %aligned = fa4_host.is_aligned %bias
    %a:3 = partial_attention ... when(%not_aligned)
    %b:3 = partial_attention ... when(%aligned) {reads_tiles}
    ```
  }];
  let options = ScheduleOptions;
  let dependentDialects = HostDialects;
}

def PackHeadsPass : WorkPass<"pack-heads"> {
  let summary = "Pack the heads of a GQA group into the rows of one tile";
  let description = [{
    With `pack_heads = true`, the heads that share a KV head also share each load
    of K and V, and fill a tile that a few queries would leave almost empty. A tile
    in a slot holds whole queries. If that leaves a fifth of it empty, only a divisor
    of the group is packed.

    ```mlir
    // Before, for 32 heads over 8 KV heads
    partial_attention ...
    // After, with four rows for each query
    partial_attention ... {packed_heads = 4}
    ```
  }];
}

def SplitKeysPass : WorkPass<"split-keys"> {
  let summary = "Split each row's keys among several work items (split-KV)";
  let description = [{
    With `split_keys = true`, the op gives several parts, which `fa4_work.finish`
    merges. Their number is the hint `num_splits`. Without that they are `balanced`:
    the work plan gives each sequence its own number, which may be one. Only dense
    decode needs no plan, and takes the number that fills the GPU. With
    `batch_invariant`, the plan gives each sequence fixed chunks, whatever the hint.

    ```mlir
    // Before
    partial_attention ... kernel decode
    partial_attention ... kv_lengths(%lengths)
    // After
    %sms = fa4_host.sm_count
    %n = ...
    partial_attention ... splits(%n) kernel decode
    partial_attention ... kv_lengths(%lengths) {balanced}
    ```
  }];
  let dependentDialects = HostDialects;
}

#endif // FA4_DIALECT_WORK_PASSES_TD
