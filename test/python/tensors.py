"""Moves between the references' NumPy arrays and the torch tensors of a `device`."""

import numpy as np
import pytest
import torch

import gradients
import reference
from devices import Gpu
from reference import BF16

# For what does not depend on the chip.
one_chip = pytest.mark.parametrize("device", ["sm_90a", "gpu"], indirect=True)


def place(device):
    return "cuda" if isinstance(device, Gpu) else "cpu"


def tensor(array, device=None):
    wide = array.astype(np.float32) if array.dtype == BF16 else array.copy()
    return torch.from_numpy(wide).to(place(device), getattr(torch, array.dtype.name))


def leaves(arrays, device=None):
    return [tensor(x, device).requires_grad_() for x in arrays]


def array(x):
    x = x.detach().cpu()
    return x.float().numpy().astype(BF16) if x.dtype == torch.bfloat16 else x.numpy()


def assert_output(out, expected):
    reference.assert_output_close(array(out), expected, reference.BOUNDS[BF16])


def assert_gradients(actual, expected):
    actual = [*map(array, actual), None, None][: len(expected)]
    gradients.assert_close(actual, expected, gradients.BOUNDS[BF16])


def exact(x):
    return x.detach().cpu().to(torch.bool if x.dtype == torch.bool else torch.float64)


def assert_close_to_exact(actual, expected):
    """Tensors or lists of them, within a few roundings to bf16 of the results in float64."""
    if isinstance(actual, torch.Tensor):
        actual, expected = [actual], [expected]
    for x, y in zip(actual, expected, strict=True):
        assert x.shape == y.shape
        difference = exact(x) - y.detach()
        assert (
            difference.norm() <= 0.01 * y.norm() and difference.abs().max() <= 0.02 * y.abs().max()
        )


def capture(step):
    """A CUDA graph of `step`, and what its replays write. It warms up on the same stream."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        return graph, step()
