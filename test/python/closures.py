"""Lets one score_mod or mask_mod serve every device and the reference."""

from types import CellType, FunctionType

import numpy as np


def rebind(value, convert, **global_names):
    """Converts an array, or copies a function with the arrays in its closure converted."""
    if isinstance(value, np.ndarray):
        return convert(value)
    if not isinstance(value, FunctionType):
        return value
    captured = (cell.cell_contents for cell in value.__closure__ or ())
    return FunctionType(
        value.__code__,
        value.__globals__ | global_names,
        argdefs=value.__defaults__,
        closure=tuple(CellType(rebind(x, convert, **global_names)) for x in captured),
    )
