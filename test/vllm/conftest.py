"""These tests need the real vLLM, which `make test-vllm` installs in an environment of its own."""

import gc

import host_platform  # noqa: F401
import pytest
from shadow import Shadow
from vllm.distributed import cleanup_dist_env_and_memory

import fa4_mlir as fa4


@pytest.fixture
def chip():
    return "sm_90a"


@pytest.fixture(autouse=True)
def _simulator(chip):
    # An earlier engine's finalizer would destroy this one's process groups.
    gc.collect()
    with fa4.simulator(chip, sms=3) as simulator:
        yield
        assert simulator.warnings() == []
    cleanup_dist_env_and_memory()


@pytest.fixture
def shadow(monkeypatch):
    return Shadow(monkeypatch)
