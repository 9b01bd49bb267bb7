"""Launches PTX on NumPy arrays through the CUDA driver API, real or simulated."""

import contextlib
import ctypes
import enum
import functools
import json
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fa4_mlir._native.libraries import library_path

_MAX_DYNAMIC_SHARED_BYTES = 8
_CLUSTER_DIMENSION = 4
_COMPUTE_CAPABILITY = (75, 76)
_TENSOR_MAP_BYTES = 128

# These only ever give warnings.
HARMLESS_RULES = {"tcgen05-fence", "tcgen05-load-use", "commit-order"}

# CUtensorMapDataType.
ElementType = enum.IntEnum(
    "ElementType",
    "U8 U16 U32 S32 U64 S64 F16 F32 F64 BF16 F32_FTZ TF32 TF32_FTZ U4 U4_PADDED U6_PADDED",
    start=0,
)


class DriverError(RuntimeError):
    """A call failed with the CUresult `status`. The simulator's report is in the message."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass
class TensorMap:
    """An argument made by cuTensorMapEncodeTiled. Axes are in NumPy's order, innermost last."""

    array: np.ndarray
    box: Sequence[int]
    element_type: int
    swizzle: int = 0  # CUtensorMapSwizzle: none, 32, 64 or 128 bytes
    fill_with_nan: bool = False
    shape: Sequence[int] | None = None  # Where it is not the array's, as for packed types
    steps: Sequence[int] | None = None  # elementStrides


@dataclass
class Struct:
    """An argument that holds an array's address, and then some bytes."""

    array: np.ndarray
    rest: bytes


@dataclass
class Launch:
    """A call of a kernel.

    An argument is an array, passed by address and updated unless it is read-only;
    a NumPy scalar or bytes, passed by value; a `TensorMap` or a `Struct`; or None, a null pointer.
    """

    ptx: str
    name: str
    arguments: Sequence
    grid: Sequence[int] = (1,)
    block: Sequence[int] = (128,)
    shared_bytes: int = 0
    cluster: Sequence[int] | None = None

    def buffers(self):
        """The arrays that own the arguments' memory, once each."""
        arrays = [x.array if isinstance(x, TensorMap | Struct) else x for x in self.arguments]
        owners = [_owner(x) for x in arrays if isinstance(x, np.ndarray)]
        return list({id(owner): owner for owner in owners}.values())


def offset_in_buffer(array):
    """How far `array` starts from its buffer, which the device aligns to 256 bytes."""
    return array.ctypes.data - byte_bounds(_owner(array))[0]


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _dim3(extents):
    return (c_uint * 3)(*(*extents, 1, 1, 1)[:3])


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("extents", c_uint * 3), ("unused", c_uint * 13))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("attribute_count", c_uint),
    )


def launch_config(grid, block, shared_bytes, cluster):
    """A CUlaunchConfig. Omitted extents are 1."""
    config = _LaunchConfig(_dim3(grid), _dim3(block), shared_bytes)
    if cluster:
        attribute = _LaunchAttribute(_CLUSTER_DIMENSION, _dim3(cluster))
        config.attributes, config.attribute_count = ctypes.pointer(attribute), 1
    return config


class Device:
    """The first device of a driver library."""

    chip: str

    def __init__(self, library):
        self.library = library
        self.call("cuInit", 0)

    def call(self, name, *arguments):
        if status := getattr(self.library, name)(*arguments):
            raise DriverError(status, self._describe_failure(name, status))

    def run(self, launch):
        with contextlib.ExitStack() as cleanup:
            self._enter_context(cleanup)
            function = self._load(launch, cleanup)
            addresses = {id(buffer): self._upload(buffer, cleanup) for buffer in launch.buffers()}
            values = [self._encode(argument, addresses) for argument in launch.arguments]
            self._launch(function, launch, values)
            for buffer in launch.buffers():
                self._download(buffer, addresses[id(buffer)])

    def _describe_failure(self, name, status):
        text = c_char_p()
        self.library.cuGetErrorName(status, byref(text))
        return f"{name}: {text.value.decode()}"

    def _enter_context(self, cleanup):
        context = c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        cleanup.callback(self.library.cuCtxPopCurrent_v2, byref(context))

    def _load(self, launch, cleanup):
        module, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), launch.ptx.encode())
        cleanup.callback(self.library.cuModuleUnload, module)
        self.call("cuModuleGetFunction", byref(function), module, launch.name.encode())
        self.call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, launch.shared_bytes)
        return function

    def _upload(self, buffer, cleanup):
        start, end = byte_bounds(buffer)
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(end - start))
        cleanup.callback(self.library.cuMemFree_v2, address)
        self.call("cuMemcpyHtoD_v2", address, c_void_p(start), c_size_t(end - start))
        return address

    def _download(self, buffer, address):
        if buffer.flags.writeable:
            start, end = byte_bounds(buffer)
            self.call("cuMemcpyDtoH_v2", c_void_p(start), address, c_size_t(end - start))

    def _encode(self, argument, addresses):
        """An array of the bytes that the kernel receives."""

        def address_of(array):
            return addresses[id(_owner(array))].value + offset_in_buffer(array)

        match argument:
            case None:
                return np.zeros(1, np.uint64)
            case np.ndarray():
                return np.array([address_of(argument)], np.uint64)
            case np.generic():
                return np.array([argument])
            case bytes():
                return np.frombuffer(argument, np.uint8)
            case Struct():
                address = np.uint64(address_of(argument.array))
                return np.frombuffer(address.tobytes() + argument.rest, np.uint8)
            case TensorMap():
                return self._encode_tensor_map(argument, address_of(argument.array))
        raise TypeError(f"cannot pass a {type(argument).__name__} to a kernel")

    def _encode_tensor_map(self, tensor_map, address):
        array = tensor_map.array
        if array.strides[-1] != array.itemsize:
            raise ValueError("the last axis of a tensor map must be dense")

        def innermost_first(element, values):
            return (element * array.ndim)(*reversed(values))

        room = np.zeros(2 * _TENSOR_MAP_BYTES, np.uint8)
        encoded = room[-room.ctypes.data % _TENSOR_MAP_BYTES :][:_TENSOR_MAP_BYTES]
        no_interleave = no_l2_promotion = 0
        self.call(
            "cuTensorMapEncodeTiled",
            c_void_p(encoded.ctypes.data),
            tensor_map.element_type,
            array.ndim,
            c_void_p(address),
            innermost_first(c_uint64, tensor_map.shape or array.shape),
            innermost_first(c_uint64, array.strides[:-1]),
            innermost_first(c_uint32, tensor_map.box),
            innermost_first(c_uint32, tensor_map.steps or [1] * array.ndim),
            no_interleave,
            tensor_map.swizzle,
            no_l2_promotion,
            int(tensor_map.fill_with_nan),
        )
        return encoded

    def _launch(self, function, launch, values):
        config = launch_config(launch.grid, launch.block, launch.shared_bytes, launch.cluster)
        pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
        self.call("cuLaunchKernelEx", byref(config), function, pointers, None)
        self.call("cuCtxSynchronize")


class Gpu(Device):
    """Raises OSError or DriverError on a machine that has none."""

    def __init__(self):
        super().__init__(ctypes.CDLL("libcuda.so.1"))
        self.chip = "sm_{}{}a".format(*map(self._attribute, _COMPUTE_CAPABILITY))

    def _attribute(self, attribute):
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), attribute, 0)
        return value.value


@functools.cache
def simulator_library():
    library = ctypes.CDLL(library_path("libfa4sim.so"))
    library.fa4sim_configure.argtypes = ctypes.c_char_p, ctypes.c_int, ctypes.c_uint64
    for function in library.fa4sim_register_memory, library.fa4sim_unregister_memory:
        function.argtypes = ctypes.c_void_p, ctypes.c_size_t
    for function in library.fa4sim_last_report, library.fa4sim_warnings, library.fa4sim_counters:
        function.restype = ctypes.c_char_p
    return library


class Simulator(Device):
    """A simulated `chip`. `counters` and `warnings` gather what its successful launches did.

    The rules that `allow` names, as FA4_SIM_ALLOW does, give warnings instead of errors.
    """

    def __init__(self, chip, *, seed=0, sms=0, allow=None):
        super().__init__(simulator_library())
        self.chip, self.seed, self.sms = chip, seed, sms
        self.allow = allow
        self.counters, self.warnings = {}, []

    def run(self, launch):
        self.call("fa4sim_configure", self.chip.encode(), self.sms, self.seed)
        self.library.fa4sim_reset_counters()
        if self.allow is not None:
            self.call("fa4sim_set_checks", 1, self.allow.encode())
        try:
            super().run(launch)
        finally:
            if self.allow is not None:
                self.call("fa4sim_set_checks", -1, None)
        self.warnings += self.library.fa4sim_warnings().decode().splitlines()
        for name, count in json.loads(self.library.fa4sim_counters()).items():
            self.counters[name] = self.counters.get(name, 0) + count

    def broken_rules(self):
        return {warning.rpartition("[")[2].rstrip("]") for warning in self.warnings}

    def executed(self, *parts):
        """Whether some instruction ran whose opcode contains all of `parts`."""
        opcodes = [name for name in self.counters if name.startswith("op:")]
        return any(all(part in opcode for part in parts) for opcode in opcodes)

    def _describe_failure(self, name, status):
        return self.library.fa4sim_last_report().decode()
