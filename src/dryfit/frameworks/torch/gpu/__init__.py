"""A stand-in GPU, for a script that is written for CUDA on a machine that has none.

Its tensors stay on the CPU. PyTorch's own code is never told otherwise, so it picks CPU kernels.
"""
