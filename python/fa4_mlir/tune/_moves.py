"""The schedules that are one step from another. The compiler says which of them are valid."""

from collections.abc import Iterator
from itertools import permutations
from math import ceil
from typing import Any

Choices = dict[str, Any]

_WARPS_IN_GROUP, _ROWS_OF_A_WARP = 4, 16
_REGISTER_STEP = 8
# For so many warpgroups that compute: their registers, and those of the one that copies.
_REGISTER_SPLITS = {2: (240, 24), 3: (160, 32)}
_STEPS = {
    "keys": (16, -16, 32, -32, 64, -64),
    "polynomial": (8, -8, 16, -16),
    "early_columns": (32, -32, 96, -96),
}
_SWITCHES = "persistent", "dynamic", "overlap_items", "l2_order", "l2_hints"


def moves(choices: Choices) -> Iterator[Choices]:
    """Each has only what it changes. Those that tend to matter most come first."""
    yield from _row_moves(choices)
    for name, steps in _STEPS.items():
        yield from ({name: choices[name] + step} for step in steps if choices[name] + step >= 0)
    for name, depth in choices["depths"].items():
        yield from ({"depths": {name: depth + step}} for step in (1, -1) if depth + step > 0)
    yield {"cluster": 2 if choices["cluster"] == 1 else 1}
    # Claiming needs all three.
    yield {"persistent": True, "dynamic": True, "cluster": 1}
    yield from ({name: not choices[name]} for name in _SWITCHES)
    yield from ({"holds": sorted({*choices["holds"]} ^ {name})} for name in ("q", "lse"))
    yield {"rescale_slack": 0 if choices["rescale_slack"] else 8}
    yield from _register_moves(choices)


def apply(choices: Choices, move: Choices) -> Choices:
    return choices | {k: choices[k] | v if isinstance(v, dict) else v for k, v in move.items()}


def _row_moves(choices: Choices) -> Iterator[Choices]:
    """Where each warp has rows of its own, more rows take more warps."""
    if choices["warps"].get("compute", 0) * _ROWS_OF_A_WARP != choices["rows"]:
        return
    for groups, (most, least) in _REGISTER_SPLITS.items():
        warps = groups * _WARPS_IN_GROUP
        if warps != choices["warps"]["compute"]:
            yield {
                "rows": warps * _ROWS_OF_A_WARP,
                "warps": {"compute": warps},
                "holds": [],
                "overlap_items": False,
                "registers": dict.fromkeys(choices["registers"], least) | {"compute": most},
            }


def _register_moves(choices: Choices) -> Iterator[Choices]:
    """Roles with equal registers change together, as those of one warpgroup must."""
    roles: dict[int, list[str]] = {}
    for name, count in choices["registers"].items():
        roles.setdefault(count, []).append(name)
    groups = {
        count: ceil(sum(choices["warps"][name] for name in names) / _WARPS_IN_GROUP)
        for count, names in roles.items()
    }
    for taker, giver in permutations(roles, 2):
        taken = _REGISTER_STEP * max(groups[giver] // groups[taker], 1)
        given = _REGISTER_STEP * ceil(taken * groups[taker] / groups[giver] / _REGISTER_STEP)
        changed = dict.fromkeys(roles[taker], taker + taken)
        yield {"registers": changed | dict.fromkeys(roles[giver], giver - given)}
