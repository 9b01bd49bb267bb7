"""Fixtures that put a test on each simulated chip and on the GPU."""

import pytest

import fa4_mlir as fa4

pytest.register_assert_rewrite("devices", "reference")

from devices import Gpu, Simulated  # noqa: E402

# So few that small inputs take several turns of a persistent kernel's loop.
SIMULATED_SMS = 3


@pytest.fixture
def gpu():
    torch = pytest.importorskip("torch", reason="needs PyTorch and a GPU")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return Gpu(torch)


@pytest.fixture(params=["sm_100a", "sm_90a", "gpu"])
def device(request):
    """A `devices.Device`. Parametrize it indirectly for other chips."""
    if request.param == "gpu":
        yield request.getfixturevalue("gpu")
        return
    with fa4.simulator(request.param, sms=SIMULATED_SMS) as simulator:
        yield Simulated(simulator)
        assert simulator.warnings() == []
