"""Calls the functions of a library from gpu_compiler.py, on memrefs in device memory."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass
class Buffer:
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def describe(self) -> ctypes.Array[c_int64]:
        """MLIR's descriptor of a dense memref."""
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        words = [self.address, self.address, 0, *self.shape, *strides]
        return (c_int64 * len(words))(*words)


class DeviceProgram:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.library.mgpuMemAlloc.restype = c_void_p

    def upload(self, array: NDArray[Any]) -> Buffer:
        dense = np.ascontiguousarray(array)
        address = self.library.mgpuMemAlloc(c_int64(dense.nbytes), None, False)
        self._copy(address, dense.ctypes.data, dense.nbytes)
        return Buffer(address or 0, array.shape, array.dtype)

    def download(self, buffer: Buffer) -> NDArray[Any]:
        array = np.empty(buffer.shape, buffer.dtype)
        self._copy(array.ctypes.data, buffer.address, array.nbytes)
        return array

    def call(self, name: str, inputs: Sequence[Buffer]) -> None:
        getattr(self.library, f"_mlir_ciface_{name}")(*(x.describe() for x in inputs))

    def compute(self, name: str, inputs: Sequence[Buffer], rank: int, dtype: DTypeLike) -> Buffer:
        """Calls a function that returns one dense memref."""
        result = (c_int64 * (3 + 2 * rank))()
        getattr(self.library, f"_mlir_ciface_{name}")(result, *(x.describe() for x in inputs))
        return Buffer(result[1], tuple(result[3 : 3 + rank]), np.dtype(dtype))

    def _copy(self, target: int, source: int, size: int) -> None:
        self.library.mgpuMemcpy(c_void_p(target), c_void_p(source), c_int64(size), None)
        self.library.mgpuStreamSynchronize(None)
