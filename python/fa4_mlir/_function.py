"""Calls one entry point of a compiled module."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

from . import _dlpack, _native, _simulator
from ._kinds import view_of
from ._view import TILE_ALIGNMENT, View

# For each MLIR element type, the dtypes that can hold it. Results take the first.
_DTYPES = {
    "bf16": ("bfloat16",),
    "f16": ("float16",),
    "f32": ("float32",),
    "i8": ("int8", "uint8"),
    "i32": ("int32",),
    "i64": ("int64",),
    "f8E4M3FN": ("uint8", "int8", "float8_e4m3fn"),
    "f8E8M0FNU": ("uint8", "int8", "float8_e8m0fnu"),
    "f4E2M1FN": ("uint8", "int8", "float4_e2m1fn_x2"),
}

# Inputs of these types are copied if their last axis is not dense. Scales never are.
_ALIGNMENTS = {"bf16": 2, "f16": 2, "f32": 4, "i32": 4, "i64": 8}


@dataclass(frozen=True, slots=True)
class Parameter:
    label: str
    element: str
    shape: list[int | None]
    # Whether a kernel needs its rows on multiples of TILE_ALIGNMENT.
    aligned: bool = False

    def check_dtype(self, view: View) -> None:
        if view.dtype not in _DTYPES[self.element]:
            needed = " or ".join(_DTYPES[self.element])
            raise TypeError(f"{self.label} must be {needed}, got {view.dtype}")

    def adapt(self, view: View) -> View:
        """The input itself or, if the kernel cannot read its layout, a copy."""
        self.check_dtype(view)
        alignment = TILE_ALIGNMENT if self.aligned else _ALIGNMENTS.get(self.element)
        if alignment is None or view.is_aligned(alignment):
            return view
        return view_of(view.kind.copy(view), self.label)

    def describe(self, view: View) -> Any:
        if view.strides is None:
            raise ValueError(f"{self.label} must have strides of whole elements")
        return _dlpack.describe(
            view.address, view.device or 0, view.dtype, view.shape, view.strides
        )


class EntryPoint:
    def __init__(self, signature: dict[str, Any], lookup: Callable[[str], int]) -> None:
        """`lookup` finds symbols, and keeps their code loaded while it lives."""
        self.inputs = [Parameter(**entry) for entry in signature["inputs"]]
        self.outputs = [Parameter(**entry) for entry in signature["outputs"]]
        self._lookup = lookup

        def bind(suffix: str, pointers: int) -> Any:
            prototype = ctypes.CFUNCTYPE(c_int, *[c_void_p] * pointers)
            return prototype(lookup(signature["symbol"] + suffix))

        tensors = len(self.inputs) + len(self.outputs)
        self._launch = bind("", tensors + 2)
        self._result_shapes = bind("_result_shapes", tensors)
        self._workspace_bytes = bind("_workspace_bytes", len(self.inputs) + 1)

    def call(self, inputs: Sequence[View], given: Sequence[View | None]) -> list[Any]:
        """Runs on the first input's device, making the outputs that are not `given`."""
        first = inputs[0]
        for parameter, view in zip((*self.inputs, *self.outputs), (*inputs, *given), strict=True):
            if view and view.device != first.device:
                raise ValueError(
                    f"{parameter.label} must be on {first.place} with {self.inputs[0].label}, "
                    f"got {view.place}"
                )
        simulator = _simulator.require(self.inputs[0].label) if first.device is None else None

        inputs = list(map(Parameter.adapt, self.inputs, inputs))
        tensors = list(map(Parameter.describe, self.inputs, inputs))
        outputs = self._make_outputs(tensors, given, first)
        workspace = self._make_workspace(tensors, first)
        tensors += map(Parameter.describe, self.outputs, outputs)
        scratch = workspace[0].address if workspace else None

        if simulator:
            with _simulator.running(simulator, (*inputs, *outputs, *workspace)):
                _native.check(self._launch(None, *tensors, scratch))
        else:
            # Copies and the workspace are freed on return, in the order of this stream.
            _native.check(self._launch(first.kind.stream(first), *tensors, scratch))
        return [view.array for view in outputs]

    def _make_outputs(
        self, tensors: list[Any], given: Sequence[View | None], like: View
    ) -> list[View]:
        shapes = [(c_int64 * len(parameter.shape))() for parameter in self.outputs]
        if not all(given):
            _native.check(self._result_shapes(*tensors, *shapes))
        outputs = []
        for parameter, shape, view in zip(self.outputs, shapes, given, strict=True):
            if view is None:
                array = like.kind.empty(tuple(shape), _DTYPES[parameter.element][0], like)
                view = view_of(array, parameter.label)
            parameter.check_dtype(view)
            if not view.writable:
                raise ValueError(f"{parameter.label} must be writable, got a read-only array")
            outputs.append(view)
        return outputs

    def _make_workspace(self, tensors: list[Any], like: View) -> list[View]:
        """One view, or none if the function needs no workspace."""
        size = c_size_t()
        _native.check(self._workspace_bytes(*tensors, ctypes.byref(size)))
        if not size.value:
            return []
        return [view_of(like.kind.empty((size.value,), "uint8", like), "the workspace")]
