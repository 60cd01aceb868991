"""The private parts of PyTorch that only hollow weights rely on."""

from __future__ import annotations

import sys
from typing import Any

import torch

SAVE, LOAD = "_save", "_load"  # in `torch.serialization`; each is given the open archive


def storage_at(address: int, size: int) -> Any:
    """It does not own its memory."""
    return torch._C._construct_storage_from_data_pointer(address, torch.device("cpu"), size)


def dtype_being_loaded() -> Any:
    """Call it from the archive's method that `torch.load` asks for a storage."""
    return sys._getframe(2).f_locals.get("dtype")
