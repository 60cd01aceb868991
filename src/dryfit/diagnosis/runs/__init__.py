"""Diagnose a failure of a traced run. The rules themselves are in `diagnosis/rules`."""
