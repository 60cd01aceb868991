import re

import pytest

# The files whose tests are all `slow`. `make quick` does not import them, as some need libraries
# that it does not install.
SLOW = (
    "check/*",
    "fix/test_command.py",
    "launch/*",
    "logs/test_command.py",
    "logs/test_properties.py",
    "notebooks/test_check.py",
    "notebooks/test_extension.py",
    "reports/test_html.py",
    "reports/test_sarif.py",
    "reports/test_settings.py",
    "run/*",
    "scan/test_command.py",
    "scan/test_elsewhere.py",
    "scan/test_fuzz.py",
    "windows/*",
)


def pytest_addoption(parser):
    parser.addoption(
        "--update-snapshots",
        action="store_true",
        help="accept the reports that the recorded journals now give",
    )
    parser.addoption(
        "--record",
        action="store_true",
        help="check the programs of tests/diagnosis for real, and record their journals again",
    )


def pytest_ignore_collect(collection_path, config):
    is_quick = re.fullmatch("(not framework and )?not slow", config.getoption("markexpr"))
    return True if is_quick and _is_slow(collection_path) else None


def pytest_itemcollected(item):
    if _is_slow(item.path):
        item.add_marker(pytest.mark.slow)


def _is_slow(path):
    return any(path.match(f"tests/{pattern}") for pattern in SLOW)
