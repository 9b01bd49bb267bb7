"""Compiles kernels of JAX's Mosaic GPU to PTX, with no GPU, and runs them on NumPy arrays.

Mosaic GPU chooses the instructions, descriptors, layouts and fences, and writes them as upstream
MLIR. Its last step needs a GPU, so upstream's own tool takes that step here.
"""

import contextlib
import functools
import re
import subprocess
from unittest import mock

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax.experimental.mosaic.gpu import core, launch_context, mma_utils, tcgen05, utils
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import builtin, gpu, llvm

import driver

_SKELETON = """
module attributes {mosaic_gpu.arch_major = 10 : i32, mosaic_gpu.arch_minor = 0 : i32} {
  gpu.module @kernels {
    llvm.func @kernel(ARRAYS) attributes {nvvm.kernel} { llvm.return }
  }
}
"""
_PASSES = [
    "--canonicalize",
    "--convert-scf-to-cf",
    "--convert-nvvm-to-llvm",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-gpu-to-nvvm",
    "--convert-nvvm-to-llvm",
    "--reconcile-unrealized-casts",
    "--nvvm-attach-target=chip=sm_100a features=+ptx88",
    "--gpu-module-to-binary=format=isa",
]
_BYTES_OF_SWIZZLES = None, 32, 64, 128
# The ISA asks for this bit in a matrix descriptor. Mosaic GPU knows it, but leaves it out.
_encode_with_version = functools.partial(
    mma_utils.encode_descriptor, const_init=tcgen05.TCGEN05_SMEM_DESCRIPTOR_BIT
)


def shaped(shape, dtype):
    return jax.ShapeDtypeStruct(shape, dtype)


@contextlib.contextmanager
def building():
    """Tensor memory is described, and `run` is called, inside this."""
    with mlir.make_ir_context(), ir.Location.unknown():
        yield


def run(device, body, arrays, scratch, *, threads=128, ctas=1):
    """Runs one cluster of `body(context, *arrays, *scratch)`, and returns the launch.

    `scratch` lists its buffers in shared memory, its barriers and its tensor memory.
    """
    kernel = _Kernel(arrays)
    text = kernel.trace(body, scratch, threads, ctas)
    launch = driver.Launch(
        _lower(text),
        "kernel",
        kernel.arguments,
        (ctas,),
        (threads,),
        core._smem_tree_size(scratch),
        (ctas,) if ctas > 1 else None,
    )
    device.run(launch)
    return launch


class _Kernel:
    """A function that takes the arrays, and then a tensor map for each copy."""

    def __init__(self, arrays):
        self.arrays, self.arguments = arrays, list(arrays)
        pointers = ", ".join(f"%array{index}: !llvm.ptr" for index in range(len(arrays)))
        self.module = ir.Module.parse(_SKELETON.replace("ARRAYS", pointers))
        self.function = self.module.body.operations[0].regions[0].blocks[0].operations[0]
        self.block = self.function.regions[0].blocks[0]

    def trace(self, body, scratch, threads, ctas):
        with (
            ir.InsertionPoint.at_block_terminator(self.block),
            mock.patch.object(launch_context.LaunchContext, "_get_tma_desc", self._add_map),
            mock.patch.object(mma_utils, "encode_descriptor", _encode_with_version),
        ):
            self.references = list(map(_as_memref, self.block.arguments, self.arrays))
            token = builtin.unrealized_conversion_cast([gpu.AsyncTokenType.get()], [])
            cluster, lanes = (ctas, 1, 1), core.LoweringSemantics.Lane
            geometry = cluster, cluster, (threads, 1, 1)
            with core._launch(token, *geometry, scratch, lanes, self.module, None) as started:
                body(started[0], *self.references, *started[1])
        self._inline_launch()
        self._declare_parameters()
        self.module.operation.verify()
        return str(self.module)

    def _add_map(self, reference, transforms, peer, box, swizzle, reduction):
        """Does what Mosaic GPU's host code would. Its transforms say how to view the array."""
        reference = launch_context._find_kernel_argument_for_gmem_ref(reference)
        array = self.arrays[self.references.index(reference)]
        for transform in transforms:
            reference = transform.apply(reference)
        steps, _ = reference.type.get_strides_and_offset()
        view = np.ndarray(
            reference.type.shape, array.dtype, array, strides=[n * array.itemsize for n in steps]
        )
        name = {"float32": "F32", "bfloat16": "BF16"}.get(
            array.dtype.name, f"U{8 * array.itemsize}"
        )
        swizzle = _BYTES_OF_SWIZZLES.index(swizzle)
        self.arguments.append(driver.TensorMap(view, box, driver.ElementType[name], swizzle))
        return self.block.add_argument(llvm.PointerType.get(), ir.Location.unknown())

    def _inline_launch(self):
        (launch,) = (op for op in self.block if op.name == "gpu.launch")
        for op in list(launch.regions[0].blocks[0])[:-1]:
            op.move_before(launch)
        launch.erase()

    def _declare_parameters(self):
        by_value = "{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64, nvvm.grid_constant}"
        kinds = [by_value if isinstance(x, driver.TensorMap) else "{}" for x in self.arguments]
        signature = ir.Type.parse(f"!llvm.func<void ({', '.join(['ptr'] * len(kinds))})>")
        self.function.attributes["function_type"] = ir.TypeAttr.get(signature)
        self.function.attributes["arg_attrs"] = ir.Attribute.parse(f"[{', '.join(kinds)}]")


def _as_memref(pointer, array):
    memref = ir.MemRefType.get(array.shape, utils.dtype_to_ir_type(array.dtype))
    reference = utils.ptr_as_memref(pointer, memref)
    reference.owner.attributes[launch_context.ORIGINAL_KERNEL_ARG_ATTR] = ir.UnitAttr.get()
    return reference


def _lower(text):
    lowered = subprocess.check_output(["mlir-opt-22", *_PASSES], input=text, text=True)
    escaped = re.search(r'assembly = "(.*)">', lowered)[1]
    return re.sub(r"\\([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), escaped)
