"""Patches for libraries that read and write in native code, out of sight of `open`."""
