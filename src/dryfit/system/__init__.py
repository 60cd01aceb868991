"""The calls that differ between operating systems.

Where it can, each function asks whether a call exists, and not which system this is. The tests
take those calls away to run, on Linux, the code that Windows runs.
"""
