"""A platform for vLLM on which its GPU model runner works on host memory.

Attention runs on our simulator, the runner's Triton kernels in Triton's interpreter, and the rest
of a model in PyTorch. PyPI's vLLM has no kernels for the host, so the two it wants get stand-ins.
"""

import os
from unittest import mock

os.environ.update(
    CUDA_VISIBLE_DEVICES="",
    TRITON_INTERPRET="1",
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
)

import torch
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import DeviceCapability, Platform


class HostPlatform(CpuPlatform):
    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        """As on a GPU, the back end must accept the layer."""
        reasons = selected_backend.get_class().validate_configuration(
            device_capability=DeviceCapability(9, 0), **attn_selector_config._asdict()
        )
        if reasons:
            raise ValueError(reasons)
        return selected_backend.get_path()

    @classmethod
    def get_mla_prefill_backend_cls(cls, mla_selector_config):
        from vllm.config import get_current_vllm_config

        return get_current_vllm_config().attention_config.mla_prefill_backend.get_class()

    @classmethod
    def check_and_update_config(cls, vllm_config):
        """The host's own latent attention cannot take chunks, but ours can."""
        with mock.patch.object(type(vllm_config.model_config), "use_mla", False):
            super().check_and_update_config(vllm_config)

    @classmethod
    def update_block_size_for_backend(cls, vllm_config):
        Platform.update_block_size_for_backend.__func__(cls, vllm_config)

    @classmethod
    def import_kernels(cls):
        pass


def use_torch_linear(layer, remove_weight):
    layer.cpu_linear = torch.nn.functional.linear


vllm.platforms.current_platform = HostPlatform()
torch.ops._C.init_cpu_memory_env = lambda nodes: None
mock.patch(
    "vllm.model_executor.layers.utils.dispatch_cpu_unquantized_gemm", use_torch_linear
).start()
