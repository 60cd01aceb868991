"""Record a check's journals once, and diagnose them again without a framework."""
