"""Why each mutant that the simulator lets pass is as sound as its kernel."""

import re
from typing import NamedTuple


class Redundancy(NamedTuple):
    reason: str
    # Patterns for the kernel's name, for the change, and for the op's place in its role.
    kernel: str
    change: str
    place: str

    def covers(self, mutant):
        subjects = str(mutant.kernel), f"{mutant.kind}, {mutant.change}", mutant.site.op.context
        return all(map(re.search, self[1:], subjects))


REDUNDANCIES = [
    Redundancy(
        "The barrier of the CTA or the cluster publishes the initialized mbarriers.",
        "",
        r"fence\.mbarrier_init",
        "<kernel>",
    ),
    Redundancy(
        "The lanes of the allocating warp have met again where the branch before it ends.",
        "sm_100a",
        "delete warp barrier",
        "<kernel>",
    ),
    Redundancy(
        "In a persistent kernel, every use of tensor memory is followed by a fenced signal.",
        "sm_100a (.* dense|pair|fp4)",
        "delete tcgen05 fence",
        "<kernel>",
    ),
    Redundancy(
        "K is in shared memory, and an earlier fence covers the tensor memory of QK.",
        "sm_100a",
        "delete tcgen05 fence",
        "<wait k(_wide)?>",
    ),
    Redundancy(
        "The scores came after this PV from the same thread, and their wait had a fence.",
        "sm_100a nvfp4",
        "delete tcgen05 fence",
        r"wait qk\d; .*if {; <wait pv\d>",
    ),
    Redundancy(
        "After the first tile, PV also awaits this role's rescale, which waits and fences.",
        "sm_100a nvfp4",
        "delete tcgen05 (wait|fence)",
        r"}; for {; .*<(write|commit) p\d>; (commit p\d; )?if {; wait pv\d",
    ),
    Redundancy(
        "The next copy's group takes this copy in, and only that group is awaited.",
        "causal|backward",
        r"cp\.async\.bulk\.commit_group",
        r"<copy_out (o0|dv_out)>; wait \w+; copy_out \w+$",
    ),
    Redundancy(
        "The next factor needs scores that await this rescale. The first is never loaded.",
        "sm_100a (bf16|pair)",
        "release early",
        r"<release rescale\d>",
    ),
    Redundancy(
        "Nothing refills the last V, and the CTA awaits the last PV before it exits.",
        "sm_100a (.* causal|extend)",
        "release early",
        "<release v(_wide)?>$",
    ),
    Redundancy(
        "It waits for a later release by the same consumer, which implies the right one.",
        "",
        "next slot",
        r"<acquire ([kv]\w*|q|do|dq_scaled|lse|delta)>; (read \w+; )*(copy_in|write) \1",
    ),
    Redundancy(
        "The O just stored was finished by a role that had seen the next item's claim.",
        "sm_90a bf16",
        "delete mbarrier wait",
        "release o; <wait item>",
    ),
    Redundancy(
        "By its next use the loader has read this slot, and Q's release shows who else has.",
        "sm_90a bf16",
        "release early",
        "<release item>; (wait|acquire) q",
    ),
    Redundancy(
        "It waits for later releases by the same roles, which imply the right ones.",
        "sm_90a bf16",
        "next slot",
        "<acquire item>",
    ),
    Redundancy(
        "No thread touches the registers of PV after the fence of the QK just before it.",
        "sm_90a",
        "delete wgmma fence",
        r"register_mma (q )?k\w*; wait v\w*; <register_mma v\w*>",
    ),
    Redundancy(
        "The masked loop runs at most once here, and its scores get registers not used before.",
        "sm_90a .* causal",
        "delete wgmma fence",
        r"for {; [^{]*<register_mma (q )?k\w*>.*for {",
    ),
    Redundancy(
        "O has the shape of Q, so each warpgroup overwrites only the rows that it has read itself.",
        "sm_90a (nvfp4|multicast)",
        "delete mbarrier wait|release early",
        "<(acquire o|release q)>",
    ),
    Redundancy(
        "Without overlap, the fence of the PV before this QK follows every use of the scores.",
        "sm_90a nvfp4",
        "delete wgmma fence",
        r"}; for {; wait k_wide; <register_mma q k_wide>",
    ),
    Redundancy(
        "A work item's first scores come after the last PV, and their wait has a fence.",
        "native",
        "delete tcgen05 fence|release early",
        r"<acquire p\d>; write p\d; commit p\d; }; for {|release q0; .*<release p\d>",
    ),
    Redundancy(
        "Nothing uses tensor memory after the wait that lets the CTA exit.",
        "native|backward|decode",
        "delete tcgen05 fence",
        r"<acquire (p\d|k_wide)>$|<acquire ds>; acquire ds_0$",
    ),
    Redundancy(
        "The last P came after its scores were read, and the wait for it had a fence.",
        "native",
        "delete tcgen05 fence",
        r"^role; for {; [^{]*<acquire qk\d>",
    ),
    Redundancy(
        "QK also awaits the scales of K, which the same warp writes and fences later.",
        "native",
        "delete proxy or init fence",
        r"<commit q_mma_scales\d>",
    ),
    Redundancy(
        "The slot is refilled after that of a V which is released when this QK is over.",
        "native",
        "release early",
        r"; for {.*<release k>",
    ),
    Redundancy(
        "The commit of dV follows the last MMA of dK too, and its wait had a fence.",
        "backward",
        "delete tcgen05 fence",
        "wait dv; .*<wait dk>",
    ),
    Redundancy(
        "The same role relays V after K has arrived and been relayed, and QK awaits that too.",
        "backward",
        "delete (tcgen05 wait|tcgen05 fence|mbarrier wait)",
        "<(write|commit|wait) k_relay>|wait v_relay; <wait k>",
    ),
    Redundancy(
        "Q is in shared memory, and the wait for the last P had a fence.",
        "backward",
        "delete tcgen05 fence",
        "for {; <wait q>",
    ),
    Redundancy(
        "The last dS came after dP was read, so dQ may take its place.",
        "backward",
        "delete mbarrier wait",
        "}; wait ds; <acquire dq>",
    ),
    Redundancy(
        "The wait of a later read takes this load in, before tensor memory is given up.",
        "backward",
        "delete tcgen05 wait",
        r"<read d[kv]>; .*read d[kv]",
    ),
    Redundancy(
        "Q and dO are in shared memory, and nothing has used the first S and dP before.",
        "backward",
        "delete tcgen05 fence",
        r"^[^{]*<wait (q|do)>",
    ),
    Redundancy(
        "Nothing refills a slot after the last tile, and the CTA awaits dK and dV before it exits.",
        "backward",
        "release early",
        r"<release \w+>[^}]*commit dk; commit dv$",
    ),
    Redundancy(
        "The next PV needs the next Q, which follows this O, and the softmax fences in between.",
        "fp4 products",
        "delete tcgen05 fence|release early",
        r"<release pv\d>; commit o",
    ),
    Redundancy(
        "The same warp refills this slot, after it has awaited the store of the second O.",
        "fp4 products",
        "delete bulk commit or wait|release early",
        "<(copy_out|release) o0>",
    ),
    Redundancy(
        "Q is in shared memory, and the QK has a later wait with a fence.",
        "fp4 products|decode",
        "delete tcgen05 fence",
        r"<wait q(1|_wide)>",
    ),
    Redundancy(
        "The warps meet again before the next exchange of a row's parts, if there is one.",
        "decode",
        "delete named barrier",
        "<(reduce|running_max)>",
    ),
    Redundancy(
        "The PV that refills this slot awaits a later P from the same role, after a fence.",
        "decode",
        "delete tcgen05 fence|release early",
        "<release pv>",
    ),
    Redundancy(
        "It waits for a later release by the softmax, which implies the right one.",
        "decode",
        "next slot",
        "<acquire (qk|pv)>",
    ),
    Redundancy(
        "Two lanes release the slot, one in each CTA, and they only change places.",
        "multicast",
        "signal another CTA",
        "<release [kv]>",
    ),
    Redundancy(
        "The other CTA also awaits the V after this K before it releases K, and that is signalled.",
        "multicast",
        "signal another CTA",
        "<commit k>; acquire v",
    ),
]
