"""Attention back ends for vLLM, which finds them by an entry point. See docs/vllm.md."""

import logging

__all__ = ["register"]


def register() -> None:
    """Adds `FA4_MLIR` and `FA4_MLIR_MLA` to the choices of `--attention-backend`."""
    import vllm

    # Every vLLM that shares an environment with fa4 calls this, and must still start.
    if (0, 2) <= vllm.__version_tuple__[:2] < (0, 36):
        logging.getLogger(__name__).warning(
            "fa4's attention back ends need vLLM 0.36 or later, got %s", vllm.__version__
        )
        return

    from vllm.v1.attention.backends import registry
    from vllm.v1.attention.backends.mla.prefill import registry as prefill

    # vLLM imports a class only if it is chosen.
    if "FA4_MLIR" not in registry.AttentionBackendEnum.__members__:
        registry.register_backend("FA4_MLIR", f"{__name__}._backend.Backend")
        registry.register_backend("FA4_MLIR_MLA", f"{__name__}._latent.LatentBackend")
        prefill.register_mla_prefill_backend("FA4_MLIR", f"{__name__}._prefill.PrefillBackend")
