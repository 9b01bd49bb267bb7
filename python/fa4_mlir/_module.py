"""Compiles MLIR text to callable functions."""

import functools
import json
import re
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from . import _native, _settings, _simulator
from ._function import EntryPoint
from ._kinds import view_of
from ._quantized import QuantizedTensor, views_of
from ._view import View


class Binary:
    """One compilation, loaded into this process. Only with a cubin can it run on a GPU."""

    def __init__(self, source: bytes, chip: str, *, with_cubin: bool) -> None:
        library = _native.compiler()
        handle = library.fa4ModuleCompile(source, len(source), b"<mlir>", chip.encode(), with_cubin)
        # Not at exit, when other threads may still be in the code.
        weakref.finalize(self, library.fa4ModuleDestroy, handle).atexit = False
        self._handle = handle
        self.with_cubin = with_cubin
        self.diagnostics = _native.decode(library.fa4ModuleGetDiagnostics(handle)).rstrip()
        if status := library.fa4ModuleGetStatus(handle):
            raise _native.error_for(status, self.diagnostics)
        self.entry_points = {
            signature["name"]: EntryPoint(signature, self._lookup)
            for signature in json.loads(library.fa4ModuleGetSignatures(handle))
        }

    @property
    def ptx(self) -> str:
        return _native.decode(_native.compiler().fa4ModuleGetPtx(self._handle))

    def _lookup(self, symbol: str) -> int:
        if address := _native.compiler().fa4ModuleLookup(self._handle, symbol.encode()):
            return int(address)
        raise RuntimeError(f"cannot link {symbol} into this process")


class Module(Mapping[str, Any]):
    """The compiled functions of some MLIR text, by name."""

    def __init__(self, source: bytes, chip: str) -> None:
        self.chip = chip
        self._source = source
        self._binary = self._compile(with_cubin=_simulator.current() is None)
        if self._binary.diagnostics:
            warnings.warn(self._binary.diagnostics, RuntimeWarning, stacklevel=3)

    @property
    def ptx(self) -> str:
        return self._binary.ptx

    def __iter__(self) -> Iterator[str]:
        return iter(self._binary.entry_points)

    def __len__(self) -> int:
        return len(self._binary.entry_points)

    def __getitem__(self, name: str) -> Any:
        if name not in self._binary.entry_points:
            raise KeyError(f"the module has {', '.join(map(repr, self))}, but not {name!r}")
        return functools.partial(self._call, name)

    def _compile(self, *, with_cubin: bool) -> Binary:
        names = re.findall(r"func\.func\s+(?:\w+\s+)?(@[^\s(]+)", _native.decode(self._source))
        _settings.check_may_compile(f"the module of {', '.join(names)} for {self.chip}")
        return Binary(self._source, self.chip, with_cubin=with_cubin)

    def _call(self, name: str, /, *arguments: Any) -> Any:
        entry = self._binary.entry_points[name]
        inputs = _view_arguments(name, entry, arguments)
        if inputs[0].device is not None and not self._binary.with_cubin:
            self._binary = self._compile(with_cubin=True)
            entry = self._binary.entry_points[name]
        outputs = entry.call(inputs, [None] * len(entry.outputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _view_arguments(name: str, entry: EntryPoint, arguments: tuple[Any, ...]) -> list[View]:
    values: list[Any] = []
    for argument in arguments:
        quantized = isinstance(argument, QuantizedTensor)
        if quantized and argument.offset is not None:
            raise ValueError(f"{name} must be given no QuantizedTensor with an offset, got one")
        values += [view.array for view in views_of(argument, name)] if quantized else [argument]
    if len(values) != len(entry.inputs):
        raise TypeError(
            f"{name} takes {len(entry.inputs)} inputs, got {len(values)}; "
            "a QuantizedTensor counts as three, or two in fp8"
        )
    if not values:
        raise TypeError(f"{name} must take a tensor, to tell the device by")

    views: list[View] = []
    for parameter, value in zip(entry.inputs, values, strict=True):
        if (
            views
            and isinstance(value, Real)
            and (parameter.element, parameter.shape) == ("f32", [])
        ):
            value = views[0].kind.scalar(float(value), views[0].array)
        views.append(view_of(value, parameter.label))
    return views


_compiled: dict[Hashable, EntryPoint] = {}


def compile_for(
    view: View, name: str, write: Callable[[Any], str], variant: Any, stand_ins: Iterable[Any] = ()
) -> EntryPoint:
    """The one function of `write(variant)`, for the device of the argument `name`.

    Where compiling is not allowed, that of one of `stand_ins` will do.
    """
    with_cubin = view.device is not None
    chip = _simulator.require(name).chip if view.device is None else _native.gpu_chip(view.device)
    for known in variant, *(() if _settings.current.allow_compile else stand_ins):
        if entry := _compiled.get((write, known, chip, with_cubin)):
            return entry
    _settings.check_may_compile(f"{variant} for {chip}")
    (entry,) = Binary(write(variant).encode(), chip, with_cubin=with_cubin).entry_points.values()
    return _compiled.setdefault((write, variant, chip, with_cubin), entry)


def compile(mlir_text: str | bytes, chip: str = "sm_100a") -> Module:
    """Compiles each function that holds fa4 ops.

    `module.ptx` is the PTX of all the kernels. `module["name"](*inputs)` runs a
    function and returns its result, or a tuple of them. A QuantizedTensor stands
    for its codes, its scales if it has any and its global scale, and a number for a
    `tensor<f32>`.
    """
    if not isinstance(mlir_text, str | bytes):
        raise TypeError(f"mlir_text must be str or bytes, got {type(mlir_text).__name__}")
    _native.check_chip(chip)
    source = mlir_text.encode(errors="replace") if isinstance(mlir_text, str) else mlir_text
    return Module(source, chip)
