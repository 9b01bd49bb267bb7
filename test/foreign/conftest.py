"""Puts each foreign kernel on both simulated chips and on the GPU."""

import numpy as np
import pytest

import driver

CHIPS = ("sm_100a", "sm_90a")


def pytest_configure(config):
    config.addinivalue_line("markers", "chips(*names): the chips that a kernel compiles for")


def _chips_of(node):
    marker = node.get_closest_marker("chips")
    return marker.args if marker else CHIPS


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", [*_chips_of(metafunc.definition), "gpu"], indirect=True)


@pytest.fixture(scope="session")
def gpu():
    try:
        return driver.Gpu()
    except (OSError, driver.DriverError):
        pytest.skip("needs a GPU")


@pytest.fixture
def device(request):
    """A `driver.Device`. The marker `chips` limits which."""
    if request.param != "gpu":
        return driver.Simulator(request.param)
    gpu = request.getfixturevalue("gpu")
    if gpu.chip not in _chips_of(request.node):
        pytest.skip(f"is not written for {gpu.chip}")
    return gpu


@pytest.fixture
def rng():
    return np.random.default_rng(0)
