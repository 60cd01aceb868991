"""Hollow steps: run all of a model's code, and leave out only the arithmetic on its weights.

A tensor that derives from a weight is hollow. It has its true shape, strides and dtype, and memory
that is not touched unless something reads it. All that derives from the data alone is computed.
"""
