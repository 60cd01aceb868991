"""The calls that differ between operating systems."""
