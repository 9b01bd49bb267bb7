// Schedules: everything about a kernel that changes its speed but not its result.

#ifndef FA4_DIALECT_TILE_ATTRS_TD
#define FA4_DIALECT_TILE_ATTRS_TD

include "fa4/Dialect/Tile/IR/TileBase.td"

class Tile_Attr<string name, string attrMnemonic> : AttrDef<Tile_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

defvar OptionalInt = OptionalParameter<"std::optional<int64_t>">;
defvar Condition = OptionalParameter<"BoolAttr">;
defvar Flag = DefaultValuedParameter<"bool", "false">;

// A list of anchors. Lists inside it are flattened as they are parsed, so an
// attribute alias can stand for a group of anchors.
defvar NamesParser = "parseNames($_parser)";
def Tile_Names : AttrParameter<"ArrayAttr", "list of anchors"> {
  let parser = NamesParser;
}
def Tile_OptionalNames : OptionalParameter<"ArrayAttr", "list of anchors"> {
  let parser = NamesParser;
}

class Tile_OptionalKind<string enum>
    : OptionalParameter<"std::optional<" # enum # ">"> {
  let printer = "$_printer << stringifyEnum(*$_self)";
  let parser = "parseKind<" # enum # ">($_parser)";
}

def Tile_RoleAttr : Tile_Attr<"Role", "role"> {
  let summary = "warps that run some of a kernel's anchors";
  let description = [{
    Roles take consecutive warps, in the order they are listed. Each thread may
    use `registers`. `mma` and `copy` name the instructions with which the role
    runs its dots, and its loads and stores.

    | Kind | Runs in |
    |---|---|
    | `tcgen05`, `tma` | an *issuer*: one warp, which holds no tiles in registers |
    | `wgmma` | whole warpgroups |
    | `mma_sync`, `cp_async`, `direct` | any number of warps |

    A role of one warp is an issuer unless it names a kind of the last row, or
    `computes`. A role that names no kind takes the first of the chip's that
    suits it.

    The role's warps form a grid. With `column_warps`, so many of them share the
    columns of each tile, and the rest its rows.

    `steps` names the role's anchors in the order it runs them. Steps that are
    also in `lagging` run one iteration behind the others. With `ping_pong`, the
    role's warpgroups take turns to issue their dots or, if `turn` names two steps
    of the loop, to run those and all between.

    A role loads the tiles that it `holds` to registers ahead of its other work,
    and frees their slots at once. That serves the 16-bit left factor of a dot in
    registers, and the terms of an `add_columns`.
  }];
  let parameters = (ins "StringAttr":$name, "int64_t":$warps,
                        "int64_t":$registers, Tile_Names:$steps,
                        Tile_OptionalNames:$lagging,
                        Flag:$ping_pong, Flag:$computes,
                        Tile_OptionalNames:$turn, Tile_OptionalNames:$holds,
                        Tile_OptionalKind<"MmaKind">:$mma,
                        Tile_OptionalKind<"CopyKind">:$copy,
                        DefaultValuedParameter<"int64_t", "1">:$column_warps);
  let extraClassDeclaration = [{
    bool isIssuer() const;
  }];
}

def Tile_RingAttr : Tile_Attr<"Ring", "ring"> {
  let summary = "buffers for the tiles that some anchors produce";
  let description = [{
    The tiles named by `members` share `depth` slots. By default each takes the
    next slot in turn, as K and V do. With `in_place` all members of one
    iteration use the same slot, one after the other, as P overwrites S. A tile
    in no ring has one slot to itself.
  }];
  let parameters = (ins Tile_Names:$members, "int64_t":$depth, Flag:$in_place);
}

def Tile_ScheduleAttr : Tile_Attr<"Schedule", "schedule"> {
  let summary = "how a kernel is tiled, rewritten and spread over warps";
  let description = [{
    | Field | Meaning |
    |---|---|
    | `name` | the entry of a schedule table that this is, or amends |
    | `alternatives` | other entries, among which the host picks by the sizes of a call |
    | `speed` | for that choice, its speed on long sequences, in percent; 100 by default |
    | `rows`, `keys` | queries and keys in a tile |
    | `pack_heads` | whether the heads that share a KV head share a tile's rows |
    | `split_keys` | whether several work items share a row's keys |
    | `swap_ab` | the dots that are computed transposed, so that N becomes M |
    | `parts` | how many independent tiles the rows are split into |
    | `persistent` | whether a CTA loops over work items |
    | `dynamic` | whether it then claims each next item from a counter, unless in a cluster |
    | `overlap_items` | whether it starts each item while it finishes the last |
    | `cluster` | how many CTAs share their loads; 1 or 2 |
    | `early_columns` | how many columns of P go to its MMA ahead of the rest |
    | `rescale_slack` | how far, in powers of two, a running maximum may lag |
    | `polynomial` | how many of every 128 exponentials avoid MUFU; a multiple of 8 |
    | `l2_order` | whether work is ordered so that concurrent items share L2 |
    | `l2_hints` | whether copies tell L2 what to keep |
    | `roles`, `rings` | lists of `#fa4_tile.role` and `#fa4_tile.ring` |

    Every field is optional, so that one schedule can amend another. A pass
    removes the field that it has applied.
  }];
  let parameters = (ins OptionalParameter<"StringAttr">:$name,
                        OptionalInt:$rows, OptionalInt:$keys,
                        Condition:$pack_heads, Condition:$split_keys,
                        Tile_OptionalNames:$swap_ab, OptionalInt:$parts,
                        Condition:$persistent, Condition:$dynamic,
                        Condition:$overlap_items,
                        OptionalInt:$cluster, OptionalInt:$early_columns,
                        OptionalInt:$rescale_slack, OptionalInt:$polynomial,
                        Condition:$l2_order, Condition:$l2_hints,
                        OptionalParameter<"ArrayAttr">:$roles,
                        OptionalParameter<"ArrayAttr">:$rings,
                        Tile_OptionalNames:$alternatives, OptionalInt:$speed);
}

def Tile_EntryAttr : Tile_Attr<"Entry", "entry"> {
  let summary = "a named schedule, and the problems that it serves";
  let description = [{
    A table gives a problem its first entry whose conditions all hold.
    `dim`, `dim_v`, `rows` (the queries that share a KV head) and `key_bytes`
    (of one key and its value, with scales) are upper bounds. So is `score_bytes`, of
    the elements that arrive in tiles beside each score, but only an entry that has it
    serves such problems, and no others. An `alternative` is picked only by name.
    The others say whether:

    | Condition | |
    |---|---|
    | `masked` | there is a mask of any kind |
    | `widens` | any operand is widened to 16 bits in the kernel |
    | `widens_fp8` | one of those has 8-bit codes |
    | `widens_mx` | one of those has E8M0 scales |
    | `mixed_qk`, `mixed_pv` | that product has one factor of f16 and one of bf16 |
    | `fp8_qk` | QK multiplies FP8 without block scales |
    | `scaled_qk` | QK multiplies codes with block scales |
    | `fp8_pv` | PV multiplies FP8 |
    | `grouped_pv` | PV multiplies the codes of a `pv_format`, a group of 128 keys at a time |
    | `key_term` | the op has that operand |
    | `ragged` | sequences have lengths of their own, or a tile map gives the keys |
    | `plain` | none of those holds but a simple mask, scores are unmodified, and O has 16 bits |
    | `planned` | it would be plain but for lengths, or has few queries, so that a work plan orders its items |
    | `value_in_key` | V is the first channels of K, in the same type |
    | `gathers` | each key has an address of its own: there are `key_indices`, or pages that TMA cannot load |
    | `pairable` | two CTAs could share each tile of K and V, which TMA loads as an MMA takes it |
    | `slope` | a gradient goes through a `score_mod` |
    | `amended` | the op or a tuning table changes the schedule, and may count on its usual roles and rings |
    | `swappable` | decode could run on tcgen05: V has 128 channels, Q has 16 bits, and TMA can load the pages. K and V both have 16 bits, or are as wide and in formats other than mx |

    `masked_polynomial` is the schedule's `polynomial` where there is a mask.
  }];
  let parameters = (ins OptionalInt:$dim, OptionalInt:$dim_v,
                        OptionalInt:$rows, OptionalInt:$key_bytes,
                        Condition:$masked, Condition:$widens,
                        Condition:$widens_fp8, Condition:$widens_mx,
                        Condition:$mixed_qk, Condition:$mixed_pv,
                        Condition:$fp8_qk,
                        Condition:$scaled_qk, Condition:$fp8_pv, Condition:$grouped_pv,
                        Condition:$key_term, Condition:$ragged,
                        Condition:$plain, Condition:$planned, Condition:$swappable,
                        Condition:$slope, Condition:$amended,
                        Condition:$value_in_key, Condition:$gathers, Condition:$pairable,
                        OptionalInt:$score_bytes, Flag:$alternative,
                        OptionalInt:$masked_polynomial, "ScheduleAttr":$schedule);
  let genVerifyDecl = 0;
}

#endif // FA4_DIALECT_TILE_ATTRS_TD
