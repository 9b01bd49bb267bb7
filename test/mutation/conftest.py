"""Chooses between a sample of the mutants and all of them."""


def pytest_addoption(parser):
    parser.addoption("--all-mutants", action="store_true", help="try every mutant, not a sample")
