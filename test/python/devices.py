"""The places where tests run kernels, behind one NumPy-in, NumPy-out interface."""

import math
import mmap
from typing import NamedTuple

import numpy as np

import fa4_mlir as fa4
import reference
from closures import rebind

_HINTS = "max_seqlen_q", "max_seqlen_k", "num_splits", "l2_order", "l2_hints"
_SPEED_OPTIONS = "head_major", "batch_invariant", *_HINTS


class InKey(NamedTuple):
    """Stands for a value that is the first channels of the key, in the same memory."""

    dim: int


class Device:
    """Subclasses move arrays with `put` and `get`."""

    chip: str

    def put_operand(self, x, *, head_major=False):
        """With `head_major`, memory is `[pages, heads, page_size, dim]`, as in vLLM."""

        def put(array):
            return self.put(array.swapaxes(1, 2)).swapaxes(1, 2) if head_major else self.put(array)

        if not isinstance(x, reference.Quantized):
            return put(x)
        scales = None if x.scales is None else put(x.scales)
        offset = None if x.offset is None else self.put(x.offset)
        global_scale = self.put(x.global_scale) if np.ndim(x.global_scale) else x.global_scale
        parts = put(x.codes), scales, global_scale, x.format
        return fa4.QuantizedTensor(*parts, offset=offset, scale_layout=x.scale_layout)

    def put_options(self, options):
        """Moves arrays, and those that a score_mod or mask_mod holds in its closure."""
        return {name: rebind(x, self.put) for name, x in options.items()}

    def get_quantized(self, x):
        scales = None if x.scales is None else self.get(x.scales)
        found = self.get(x.global_scale.reshape(-1))
        global_scale = (
            found.reshape(x.global_scale.shape) if x.global_scale.ndim else float(found[0])
        )
        return reference.Quantized(self.get(x.codes), scales, global_scale, x.format)

    def attention(self, q, k, v, *, head_major=False, **options):
        """Returns the output and the log-sum-exp."""
        k = self.put_operand(k, head_major=head_major)
        v = k[..., : v.dim] if isinstance(v, InKey) else self.put_operand(v, head_major=head_major)
        options = self.put_options(options)
        results = fa4.attention(self.put_operand(q), k, v, return_lse=True, **options)
        return tuple(map(self.get, results))

    def tile_map(self, q, k, **options):
        return fa4.tile_map(self.put_operand(q), self.put_operand(k), **self.put_options(options))

    def check(self, q, k, v, *, wide_p=False, **options):
        """Asserts that attention agrees with the reference, and returns both results."""
        out, lse = self.attention(q, k, v, wide_p=wide_p, **options)
        meaning = {name: x for name, x in options.items() if name not in _SPEED_OPTIONS}
        v = reference.values(k)[..., : v.dim] if isinstance(v, InKey) else v
        expected_out, expected_lse = reference.attention(q, k, v, **meaning)
        formats = [getattr(x, "format", None) for x in (q, k, v)]
        assert out.dtype == (reference.BF16 if formats[0] else q.dtype)
        if "fp8_block" in formats[:2]:
            factors = (reference.as_multiplied(x, out.dtype) for x in (q, k))
            _, expected_lse = reference.attention(*factors, v, **meaning)
        fp8_p = all(formats) and formats[2] == "fp8" and not wide_p
        bound = reference.FP8_P_BOUND if fp8_p else reference.BOUNDS[out.dtype.type]
        reference.assert_output_close(out, expected_out, bound)
        reference.assert_lse_close(lse, expected_lse)
        return out, lse


class Simulated(Device):
    """For use inside `simulator`'s `with` block."""

    def __init__(self, simulator):
        self.simulator = simulator
        self.chip = simulator.chip

    def put(self, array):
        return array.copy()

    def get(self, array):
        return np.array(array)

    def strided(self, shape, strides):
        """Uninitialized bf16 that costs memory only where it is touched."""
        pages = mmap.mmap(-1, 2 * _span(shape, strides), flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.ndarray(shape, reference.BF16, pages, strides=[2 * s for s in strides])

    def broadcast(self, array, shape):
        return np.broadcast_to(array, shape)


class Gpu(Device):
    def __init__(self, torch):
        self.torch = torch
        self.chip = "sm_{}{}a".format(*torch.cuda.get_device_capability())

    def put(self, array):
        if array.dtype == bool:
            return self.torch.from_numpy(array.copy()).cuda()
        # NumPy and PyTorch cannot exchange bf16, but they can exchange its bits.
        bits = self.torch.from_numpy(array.view(f"i{array.itemsize}").copy())
        return bits.view(getattr(self.torch, array.dtype.name)).cuda()

    def get(self, tensor):
        if tensor.dtype == self.torch.bool:
            return tensor.cpu().numpy()
        bits = tensor.view(getattr(self.torch, f"int{8 * tensor.element_size()}"))
        return bits.cpu().numpy().view(str(tensor.dtype).removeprefix("torch."))

    def strided(self, shape, strides):
        return self.torch.empty_strided(shape, strides, dtype=self.torch.bfloat16, device="cuda")

    def broadcast(self, tensor, shape):
        return tensor.expand(shape)


def _span(shape, strides):
    return 1 + sum(map(math.prod, zip((n - 1 for n in shape), strides, strict=True)))
