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
