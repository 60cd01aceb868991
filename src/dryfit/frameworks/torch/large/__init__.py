"""Check a model that is too large for the machine: its weights are hollow from birth."""
