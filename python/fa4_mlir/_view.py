"""Where a caller's tensor lies in memory, whichever library it comes from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import _dlpack

# What TMA needs of addresses and outer strides, in bytes.
TILE_ALIGNMENT = 16


@dataclass(slots=True)
class View:
    kind: "Kind"
    array: Any
    dtype: str
    shape: tuple[int, ...]
    address: int
    # In elements. None if they are not whole elements, which only NumPy allows.
    strides: tuple[int, ...] | None
    # A CUDA ordinal, or None for host memory.
    device: int | None
    writable: bool = True
    keep_alive: object = None

    @property
    def place(self) -> str:
        return "the host" if self.device is None else f"CUDA device {self.device}"

    def is_aligned(self, alignment: int) -> bool:
        """Whether rows are dense and start on multiples of `alignment` bytes."""
        if self.strides is None:
            return False
        if 0 in self.shape:
            return True
        if self.address % alignment:
            return False
        if self.shape and self.shape[-1] != 1 and self.strides[-1] != 1:
            return False
        item = _dlpack.ITEM_BYTES[self.dtype]
        for extent, stride in zip(self.shape[:-1], self.strides, strict=False):
            if extent != 1 and (stride < 0 or stride * item % alignment):
                return False
        return True

    def byte_range(self) -> tuple[int, int]:
        """From the first byte of any element to just past the last."""
        if 0 in self.shape or self.strides is None:
            return self.address, self.address
        item = _dlpack.ITEM_BYTES[self.dtype]
        reach = [(n - 1) * step * item for n, step in zip(self.shape, self.strides, strict=True)]
        low = sum(offset for offset in reach if offset < 0)
        high = sum(offset for offset in reach if offset > 0)
        return self.address + low, self.address + high + item


class Kind(ABC):
    """One array library. New arrays are made on the device of `like`."""

    @abstractmethod
    def view(self, array: Any, name: str) -> View: ...

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str, like: View) -> Any: ...

    @abstractmethod
    def scalar(self, value: float, like: View) -> Any:
        """A float32 array of rank 0."""

    @abstractmethod
    def copy(self, view: View) -> Any:
        """A dense and aligned copy."""

    @abstractmethod
    def as_bytes(self, array: Any) -> Any:
        """The same memory as uint8, for an array of one-byte elements."""

    @abstractmethod
    def take(self, table: NDArray[Any], indices: Any) -> Any:
        """`table[indices]`, for uint8 indices."""

    @abstractmethod
    def stream(self, view: View) -> int:
        """The library's current CUDA stream on the device of a GPU tensor."""
