"""Compiles Triton and Gluon kernels to PTX, with no GPU, and runs them on NumPy arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

import driver

# Its entries have no machine code, so it must not be the user's own cache.
_CACHE = Path(__file__).resolve().parents[2] / "build" / "triton-cache"

_TYPE_NAMES = {
    "bool": "u1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass
class Descriptor:
    """A tensor descriptor made on the host. Gluon kernels need its NVMMASharedLayout."""

    array: np.ndarray
    block: Sequence[int]
    layout: object = None
    fill_with_nan: bool = False


def run(device, kernel, grid, *arguments, **keywords):
    """Does `kernel[grid](*arguments, **keywords)` on a `driver.Device`, and returns the launch.

    `arguments` are arrays, `Descriptor`s and scalars; a Python int is an i32
    and a float an f32. `keywords` are constexprs and options such as `num_warps`.
    """
    launch = prepare(device.chip, kernel, grid, *arguments, **keywords)
    device.run(launch)
    return launch


def prepare(chip, kernel, grid, *arguments, **keywords):
    """The `driver.Launch` that `run` would make."""
    arguments = [_with_numpy_type(argument) for argument in arguments]
    compiled = _compile(chip, kernel, arguments, keywords)
    metadata = compiled.metadata
    grid = (grid[0] * metadata.num_ctas, *grid[1:])
    scratch_bytes = metadata.global_scratch_size * math.prod(grid)
    scratch = np.frombuffer(bytes(scratch_bytes), np.uint8) if scratch_bytes else None
    profiler_scratch = None
    return driver.Launch(
        compiled.asm["ptx"],
        metadata.name,
        [*_expand_descriptors(arguments, metadata.tensordesc_meta), scratch, profiler_scratch],
        grid,
        block=(32 * metadata.num_warps,),
        shared_bytes=metadata.shared,
        cluster=(metadata.num_ctas,) if metadata.num_ctas > 1 else None,
    )


def _with_numpy_type(argument):
    numpy_type = {bool: np.bool_, int: np.int32, float: np.float32}.get(type(argument))
    return numpy_type(argument) if numpy_type else argument


def _compile(chip, kernel, arguments, keywords):
    parameters = [parameter for parameter in kernel.params if not parameter.is_constexpr]
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    attributes = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        signature[parameter.name] = _type_of(argument)
        if _is_multiple_of_16(argument):
            attributes[parameter.num,] = [["tt.divisibility", 16]]
    constants = {p.name: keywords.get(p.name, p.default) for p in kernel.params if p.is_constexpr}
    options = {name: value for name, value in keywords.items() if name not in constants}

    source_type = GluonASTSource if kernel.is_gluon() else ASTSource
    source = source_type(kernel, signature, constants, attributes)
    target = GPUTarget("cuda", int(chip.removeprefix("sm_").removesuffix("a")), 32)
    with triton.knobs.cache.scope(), triton.knobs.runtime.scope():
        triton.knobs.cache.dir = str(_CACHE)
        triton.knobs.runtime.add_stages_inspection_hook = _stop_at_ptx
        return triton.compile(source, target, options)


def _stop_at_ptx(backend, stages, *unused):
    stages["cubin"] = lambda ptx, metadata: b""


def _type_of(argument):
    if isinstance(argument, Descriptor):
        tile = f"{_TYPE_NAMES[argument.array.dtype.name]}{list(argument.block)}"
        return (
            f"tensordesc<{tile},{argument.layout!r}>" if argument.layout else f"tensordesc<{tile}>"
        )
    return "*" * isinstance(argument, np.ndarray) + _TYPE_NAMES[argument.dtype.name]


def _is_multiple_of_16(argument):
    if isinstance(argument, np.ndarray):
        return driver.offset_in_buffer(argument) % 16 == 0
    return isinstance(argument, np.integer) and argument % 16 == 0


def _expand_descriptors(arguments, encodings):
    """A kernel receives a descriptor as a tensor map, its extents and its strides."""
    encodings = iter(encodings or ())
    for argument in arguments:
        if not isinstance(argument, Descriptor):
            yield argument
            continue
        array, encoding = argument.array, next(encodings)
        shape = (*array.shape[:-1], array.shape[-1] * (2 if encoding["fp4_padded"] else 1))
        yield driver.TensorMap(
            array,
            encoding["block_size"],
            TMA_DTYPE_DEVICE_TO_HOST[encoding["elem_type"]],
            encoding["swizzle"],
            argument.fill_with_nan,
            shape,
        )
        yield from map(np.int32, shape)
        yield from (np.int64(stride // array.itemsize) for stride in array.strides)
