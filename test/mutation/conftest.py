"""Chooses between a sample of the mutants and all of them."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--all-mutants", action="store_true", help="try every mutant, not a sample")


@pytest.fixture(scope="package", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FA4_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
