"""Puts each foreign kernel on both simulated chips and on the GPU."""

import numpy as np
import pytest

import driver
import forms

CHIPS = ("sm_100a", "sm_90a")
FOLDER = "test/foreign/"


def pytest_configure(config):
    config.addinivalue_line("markers", "chips(*names): the chips that a kernel compiles for")
    config.addinivalue_line(
        "markers",
        "breaks(*rules, chip): the rules of the ISA that it truly breaks, on one chip or all",
    )
    config.pluginmanager.register(forms.Witnessed(), "witnessed")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Gives this whole folder to one worker, so that its last test has seen every witness."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            if nodeid.startswith(FOLDER):
                return FOLDER
            return super()._split_scope(nodeid) if config.option.dist == "loadfile" else nodeid

    return Scheduling(config, log) if config.option.dist in ("load", "loadfile") else None


def _chips_of(node):
    marker = node.get_closest_marker("chips")
    return marker.args if marker else CHIPS


def _rules_broken_by(node, chip):
    markers = [x for x in node.iter_markers("breaks") if x.kwargs.get("chip", chip) == chip]
    return {rule for marker in markers for rule in marker.args}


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
    if request.param == "gpu":
        gpu = request.getfixturevalue("gpu")
        if gpu.chip not in _chips_of(request.node):
            pytest.skip(f"is not written for {gpu.chip}")
        yield gpu
        return
    rules = _rules_broken_by(request.node, request.param)
    simulator = driver.Simulator(request.param, allow=",".join(rules))
    yield simulator
    assert simulator.broken_rules() - driver.HARMLESS_RULES == rules


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def witnessed(pytestconfig):
    """The forms that passing foreign kernels used. Its tests run last."""
    plugin = pytestconfig.pluginmanager.get_plugin("witnessed")
    if not plugin.is_complete():
        pytest.fail("needs all of test/foreign to run first, in the same process")
    return plugin.forms
