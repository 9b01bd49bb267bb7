"""Seeded keys and values for an Nvfp4Cache, and the reference's reading of what it stored."""

import numpy as np
import pytest
import torch
from transformers import MistralConfig

import reference
from fa4_mlir.transformers import Nvfp4Cache

on_hopper = pytest.mark.parametrize("device", ["sm_90a", "gpu"], indirect=True)


def one_layer(window=None, **keywords):
    config = MistralConfig(num_hidden_layers=1, sliding_window=window, attn_implementation="fa4")
    return Nvfp4Cache(config, **keywords)


def states(tokens, *, seed, batch=2, heads=1, place="cpu"):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(batch, heads, tokens, 64, generator=generator).to(place, torch.bfloat16)


def stored(cache):
    """The first layer's keys and values in float64, as a model lays them out."""
    layer, results = cache.layers[0], []
    rows = cache.get_seq_length() - layer.dropped_tokens
    for x in layer.keys, layer.values:
        codes, scales = (y if y is None else y[:, :rows].cpu().numpy() for y in (x.codes, x.scales))
        global_scale = x.global_scale.cpu().numpy().astype(np.float64)
        values = reference.values(reference.Quantized(codes, scales, 1.0, x.format))
        values = values * global_scale[:, None, :, None]
        if x.offset is not None:
            values = values + x.offset.cpu().numpy()[:, None]
        results.append(torch.from_numpy(values).transpose(1, 2))
    return results
