def pytest_addoption(parser):
    parser.addoption("--from-git", action="store_true", help="also install from a git URL")
