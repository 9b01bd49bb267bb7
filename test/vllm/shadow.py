"""Compares each attention call of a running engine with float64.

It keeps caches of its own, and reads only what vLLM hands to a back end.
"""

import collections

import numpy as np

import reference
from fa4_mlir.vllm import _backend, _latent, _prefill
from tensors import array

FORMATS = {"fp8": "fp8", "fp8_e5m2": "fp8_e5m2", "nvfp4": "nvfp4"}


def as_stored(x, cache_dtype, scale):
    if cache_dtype == "fp8_ds_mla":
        latent = reference.quantize(x[..., :512], "fp8_block")
        return np.concatenate([reference.as_multiplied(latent, x.dtype), x[..., 512:]], -1)
    if cache_dtype not in FORMATS:
        return x
    return reference.values(reference.quantize(x, FORMATS[cache_dtype], float(scale)))


class Shadow:
    def __init__(self, monkeypatch):
        # How many calls of each kind were checked.
        self.steps = collections.Counter()
        # The meaning of options that the test's model has, and that vLLM's layers do not keep.
        self.options = {}
        self._caches, self._commons = {}, {}
        for owner, name, watch in (
            (_backend.Builder, "build", self._built),
            (_backend.Impl, "do_kv_cache_update", self._appended),
            (_backend.Impl, "forward", self._attended),
            (_latent.LatentBuilder, "build", self._built),
            (_latent.LatentImpl, "do_kv_cache_update", self._appended_latent),
            (_latent.LatentImpl, "forward_mqa", self._attended_latent),
            (_prefill.PrefillBackend, "run_prefill_new_tokens", self._prefilled),
            (_prefill.PrefillBackend, "run_prefill_context_chunk", self._read_context),
        ):
            monkeypatch.setattr(owner, name, _then(getattr(owner, name), watch))

    def _built(self, result, builder, common_prefix_len, common_attn_metadata, fast_build=False):
        self._commons[id(result)] = common_attn_metadata

    def _write(self, owner, pages, tokens, slots):
        """`pages` is the cache's number of blocks and their size."""
        if owner not in self._caches:
            self._caches[owner] = np.zeros((*pages, *tokens.shape[1:]))
        slots = slots.flatten().numpy()
        rows = self._caches[owner].reshape(-1, *tokens.shape[1:])
        rows[slots[slots >= 0]] = tokens[: len(slots)][slots >= 0]

    def _appended(self, result, impl, layer, key, value, cache, slots):
        for name, x, scale in ("k", key, layer._k_scale), ("v", value, layer._v_scale):
            if cache.numel():
                stored = as_stored(array(x), layer.kv_cache_dtype, scale)
                self._write((layer, name), (cache.shape[0], cache.shape[2]), stored, slots)

    def _sequences(self, metadata, count=None):
        common = self._commons[id(metadata)]
        offsets, lengths = common.query_start_loc.numpy(), common.seq_lens.numpy()[:count]
        offsets = offsets[: len(lengths) + 1]
        queries = np.diff(offsets)
        kinds = {
            "decode"
            if new == 1
            else "prefill"
            if new == length
            else "draft"
            if new <= 4
            else "chunk"
            for new, length in zip(queries, lengths, strict=True)
            if new
        }
        self.steps.update(kinds | ({"mixed"} if "decode" in kinds and len(kinds) > 1 else set()))
        table = common.block_table_tensor.numpy()[:count]
        return {"cu_seqlens_q": offsets, "kv_lengths": lengths, "page_table": table}

    def _attended(self, result, impl, layer, q, k, v, cache, metadata, output, **unused):
        if metadata is None:
            return
        sequences, options = self._sequences(metadata), dict(self.options, scale=impl.scale)
        if layer.attn_type == "encoder_only":
            offsets, k, v = sequences["cu_seqlens_q"], array(k), array(v)
            sequences = {"cu_seqlens_q": offsets, "cu_seqlens_k": offsets}
        else:
            options["causal"], k, v = True, self._caches[layer, "k"], self._caches[layer, "v"]
        if layer.sliding_window:
            options["window"] = layer.sliding_window - 1, layer.sliding_window - 1
            self.steps["window"] += 1
        count = sequences["cu_seqlens_q"][-1]
        _compare(output[:count], array(q[:count]), k, v, **sequences, **options)

    def _appended_latent(self, result, impl, latent, rotary, cache, slots, dtype, scale, *unused):
        if cache.numel():
            rows = np.concatenate([array(latent)[:, None], array(rotary)], -1)
            self._write(impl, cache.shape[:2], as_stored(rows, dtype, scale), slots)

    def _attended_latent(self, result, impl, q, cache, metadata, layer):
        rows, sequences = self._caches[impl], self._sequences(metadata, metadata.num_decodes)
        q = np.concatenate([array(x) for x in q], -1)
        _compare(result[0], q, rows, rows[..., :512], causal=True, scale=layer.scale, **sequences)

    def _prefilled(self, result, backend, q, k, v, return_softmax_lse, **unused):
        self.steps["expanded"] += 1
        offsets = backend._prefill_metadata.query_start_loc.numpy()
        options = {"cu_seqlens_q": offsets, "cu_seqlens_k": offsets, "scale": backend.scale}
        out = result[0] if return_softmax_lse else result
        _compare(out, *map(array, (q, k, v)), causal=True, **options)

    def _read_context(self, result, backend, chunk, q, k, v):
        self.steps["context"] += 1
        offsets = {"cu_seqlens_q": chunk.query_start_loc, "cu_seqlens_k": chunk.cu_seq_lens}
        offsets = {name: x.numpy() for name, x in offsets.items()}
        expected = reference.attention(*map(array, (q, k, v)), scale=backend.scale, **offsets)
        reference.assert_close(tuple(map(array, result)), expected)


def _then(method, watch):
    def watched(*arguments, **keywords):
        result = method(*arguments, **keywords)
        watch(result, *arguments, **keywords)
        return result

    return watched


def _compare(out, *qkv, **options):
    out, expected = array(out), reference.attention(*qkv, **options)[0]
    reference.assert_output_close(out, expected, reference.BOUNDS[out.dtype.type])
