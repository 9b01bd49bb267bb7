// The rewrites that divide the work of attention, in the order they run.

#ifndef FA4_DIALECT_WORK_PASSES_TD
#define FA4_DIALECT_WORK_PASSES_TD

include "fa4/Schedules/Options.td"

class WorkPass<string name> : Pass<"fa4-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::fa4::work::WorkDialect"];
}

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
    An op whose sequences have at most 16 queries is marked as decoding. A varlen
    batch that may have longer ones too becomes two ops.

    ```mlir
    // Before
    %all:3 = partial_attention ... cu_seqlens_q(%offsets)
    %out = finish %all
    // After
    %short:3 = partial_attention ... {max_queries = 16, usual_queries = 1}
    %long:3 = partial_attention ... {min_queries = 17}
    %begun = finish %long
    %out = finish %short into(%begun)
    ```
  }];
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

def PackHeadsPass : WorkPass<"pack-heads"> {
  let summary = "Pack the heads of a GQA group into the rows of one tile";
  let description = [{
    With `pack_heads = true`, the heads that share a KV head also share each load
    of K and V, and fill a tile that a few queries would leave almost empty.

    ```mlir
    // Before, for 32 heads over 8 KV heads
    partial_attention ... -> tensor<1x?x32x?x128xf32>, ...
    // After, with four rows for each query
    partial_attention ... {packed_heads = 4} -> tensor<1x?x8x?x128xf32>, ...
    ```
  }];
}

def SplitKeysPass : WorkPass<"split-keys"> {
  let summary = "Split each row's keys among several work items (split-KV)";
  let description = [{
    With `split_keys = true`, the op gives several parts, which `fa4_work.finish`
    merges. Their number is the hint `num_splits`, or else what fills the GPU,
    found when the function runs. With `kv_lengths` and no hint, the parts are
    `balanced`, so that a longer sequence gets more of them.

    ```mlir
    // Before
    partial_attention ... -> tensor<1x?x8x?x128xf32>, ...
    // After
    %sms = fa4_host.sm_count
    %n = ...
    partial_attention ... splits(%n) -> tensor<?x?x8x?x128xf32>, ...
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::fa4::host::HostDialect",
                           "::mlir::tensor::TensorDialect"];
}

#endif // FA4_DIALECT_WORK_PASSES_TD
