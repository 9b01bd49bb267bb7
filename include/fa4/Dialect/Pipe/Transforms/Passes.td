// Passes over roles and channels, in the order they run.

#ifndef FA4_DIALECT_PIPE_PASSES_TD
#define FA4_DIALECT_PIPE_PASSES_TD

include "mlir/Pass/PassBase.td"

class PipePass<string name>
    : Pass<"fa4-pipe-" # name, "::mlir::fa4::tile::KernelOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::fa4::pipe::PipeDialect"];
}

def ShareInClusterPass : PipePass<"share-in-cluster"> {
  let summary = "Let the two CTAs of a cluster share what their loops load";
  let description = [{
    With `cluster = 2`, work items 2i and 2i + 1 run in step, so they need equal
    trip counts. If their MMAs can span a CTA pair, and the two plainly have the same
    right operands, each CTA loads half of those and every MMA becomes `paired`.
    Otherwise the loop's copies become `multicast`.

    ```mlir
    // Before
    copy_in %k, %keys[%first, ...]    // a slot of 128 keys
    mma %q, %k transposed into %s
    // After
    copy_in %k, %keys[%first + 64 * %rank, ...]    // a slot of 64 keys
    mma paired %q, %k transposed into %s
    ```
  }];
}

def ClaimItemsPass : PipePass<"claim-items"> {
  let summary = "Let each CTA claim its next work item when it is nearly free";
  let description = [{
    With `dynamic = true`, each role's loop over work items becomes an
    `scf.while`. The role that loads claims the next item once it has started all
    the loads of this one, and tells the others through the channel "item". A kernel
    with a cluster keeps its fixed step.

    ```mlir
    // Before
    scf.for %item = work_item to work_count step grid_size { ... }
    // After
    scf.while (%item = work_item) { %item < work_count } do {
      ...
      claim %slot    // only in the role that loads
      scf.yield (read_item %slot)
    }
    ```
  }];
}

def OverlapItemsPass : PipePass<"overlap-items"> {
  let summary = "Pipeline lagging steps from one work item into the next";
  let description = [{
    With `overlap_items = true`, a role's prologue and epilogue become one round,
    so only the first item has the one and only the last the other:

    ```
    qk(item, 0)
    loop:
      for j in [1, n): qk(item, j); pv(item, j - 1)
      if there is no next item, leave
      qk(next, 0); pv(item, n - 1); store(item)
    pv(item, n - 1); store(item)
    ```

    A kernel stays as it is if the next Q must wait for this O to leave: if they
    share a slot, or a role that does not lag copies both.
  }];
}

def PipelineLoopsPass : PipePass<"pipeline-loops"> {
  let summary = "Expand lagging steps into a prologue, a loop and an epilogue";
  let description = [{
    ```
    for j in [0, n):            qk(0)
      step 0: qk(j)       =>    for j in [1, n): qk(j); pv(j - 1)
      step 1 lagging: pv(j)     pv(n - 1)
    ```

    A loop of warp MMAs in which only loads run ahead needs no epilogue: it runs
    once more, and loads its last tile again.
  }];
}

def OverlapMmasPass : PipePass<"overlap-mmas"> {
  let summary = "Wait for each register MMA only where its result is needed";
  let description = [{
    Each wgmma becomes `async`, with an `await` before the first use of
    its result or at the end of its block. Releases of its operands follow the
    `await`.

    ```mlir
    // Before
    %o = register_mma %p, %v plus %acc
    release %v
    ...    // the softmax
    // After
    %pending = register_mma async %p, %v plus %acc
    ...    // the softmax
    %o = await %pending pending 0
    release %v
    ```
  }];
}

def StreamColumnsPass : PipePass<"stream-columns"> {
  let summary = "Take a tile from slot to slot a few columns at a time";
  let description = [{
    A chain of ops from one slot to another is repeated for each 32 columns, so
    that a role needs registers for those alone. A tile in tensor memory whose slot
    another channel is waiting for is read at once, if it fits in half of them.

    ```mlir
    // Before
    write (scale_rows (read %o) by %decay), %o
    // After
    write (scale_rows (read %o) by %decay), %o
    write (scale_rows (read %o column 32) by %decay), %o column 32
    ...
    ```
  }];
}

def ElideWaitsPass : PipePass<"elide-waits"> {
  let summary = "Remove the releases and acquires that other ordering implies";
  let description = [{
    Drops a channel's releases, and the acquires that wait for them, if the
    protocol check passes without. Other channels may imply them, or the order
    in which tensor-memory MMAs execute. It also drops an acquire that only
    ever gets a fresh slot, and a release that nothing waits for.

    ```mlir
    // Before
    mma %p, %v into %o
    release %p after mma
    acquire %s    // S overwrites P
    mma %q, %k transposed into %s
    // After
    mma %p, %v into %o
    mma %q, %k transposed into %s
    ```
  }];
}

def CommitEarlyPass : PipePass<"commit-early"> {
  let summary = "Start an MMA on the first columns of its left operand";
  let description = [{
    With `early_columns = 96`, a role that streams such an operand into tensor
    memory signals once it has written 96 columns. The MMA contracts those, and
    only then waits for the rest.

    ```mlir
    // Before
    wait %p
    mma %p, %v into %o
    // After
    wait_early %p
    mma %p, %v contracts [0, 96] into %o
    wait %p
    mma %p, %v contracts [96, 32] into %o
    ```
  }];
}

def SplitMaskedLoopsPass : PipePass<"split-masked-loops"> {
  let summary = "Give the iterations that need no mask a loop of their own";
  let description = [{
    If what a `fa4_tile.mask` has `pending` falls with the loop's counter, the
    mask hides nothing from some iteration on. The loop is split there, and the
    second half has no mask. If it rises, the first half has none. A mask that provably
    hides nothing from the start is dropped instead. A loop of warp MMAs, whose few scores are cheap to mask,
    stays whole and branches around its masks.

    ```mlir
    // Before
    scf.for %j = 0 to %n { mask %s, %keep pending (%masked - %j) ... }
    // After
    %split = split_point %masked in [0, %n]
    scf.for %j = 0 to %split { mask %s, %keep ... }
    scf.for %j = %split to %n { ... }
    ```
  }];
}

def CheckProtocolPass : PipePass<"check-protocol"> {
  let summary = "Refuse roles that can deadlock or race";
  let description = [{
    Runs the roles' synchronization for several trip counts, with vector clocks.
    It reports a deadlock, a slot that is overwritten while in use or read
    before it is filled, and a barrier that can run two phases ahead. Only
    channels in tensor memory order accesses to it.

    It follows the last pass that adds, moves or removes a wait or a signal, so it
    checks the protocol that will run. The IR does not change.
  }];
}

def AssignLayoutsPass : PipePass<"assign-layouts"> {
  let summary = "Spread each tile in registers over its role's threads";
  let description = [{
    A role with register MMAs uses the `accumulator` layout, as does one whose
    tiles have too few rows to give each thread its own. One with warp MMAs uses
    `mma`, and gives their factors runs that suit 16-byte loads. Any other role
    uses `rows`. Tiles change layout only by passing through a channel; an op that
    its role's layout cannot serve is an error.

    ```mlir
    // Before, in a role of 8 warps with `column_warps 2`
    %o = register_mma %p, %v : tensor<64x512xf32>
    // After
    %o = register_mma %p, %v
        : tensor<64x512xf32, #fa4_pipe.layout<accumulator, warps = 4 by 2>>
    ```
  }];
}

def AllocatePass : PipePass<"allocate"> {
  let summary = "Place rings in shared and tensor memory, and check registers";
  let description = [{
    A kernel that does not fit the chip is an error, which gives each ring's size.

    ```mlir
    // Before
    %k, %v = ring ["k", "v"] depth 3
    // After
    %k, %v = ring ["k", "v"] depth 3 offset 1024 barriers 16
    ```
  }];
}

#endif // FA4_DIALECT_PIPE_PASSES_TD
