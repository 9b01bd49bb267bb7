"""A call of the package as MLIR text and its arguments, so that a test can see or edit the PTX."""

from typing import NamedTuple

from fa4_mlir._api import attention, backward, request
from fa4_mlir._native.arrays import view_of


class Call(NamedTuple):
    name: str
    text: str
    arguments: list


def forward(q, k, v, *, return_lse=False, schedule=None, **options):
    """`schedule` is the fields that amend the built-in one."""
    lse = {"return_lse": True} if return_lse else {}
    call = _call_of(attention.write(q, k, v, request.prepare(q, options) | lse))
    if schedule is None:
        return call
    start = "fa4.attention "
    before, op = call.text.split(start)
    separator = "" if "{}" in op else ", "
    op = op.replace("{", f"{{fa4_tile.schedule = #fa4_tile.schedule<{schedule}>{separator}", 1)
    return call._replace(text=before + start + op)


def gradients(dout, q, k, v, out, lse, **options):
    asked = request.prepare(q, options)
    wanted = backward.primals_of(asked)
    return _call_of(backward._write((dout, out, lse, None), (q, k, v), asked, wanted, view_of))


def _call_of(function):
    return Call(function.name, function.text(), [view.array for view in function.inputs.values()])
