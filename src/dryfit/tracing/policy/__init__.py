"""Decide which steps to compute, and when to stop."""
