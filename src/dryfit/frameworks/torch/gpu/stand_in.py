"""Decide who is told that there is a GPU.

A script that asks first is told the truth, and takes its own path for the CPU. One that uses CUDA
without asking gets the stand-in from then on. One that refuses to go on without a GPU is run
again, and then its libraries are told too.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from dryfit.evidence.run import Gap, NoGpu
from dryfit.tracing import frames
from dryfit.tracing.session import Session

_STOOD_IN = Gap("the script asks for a GPU and there is none, so it was checked on the CPU")


class StandIn:
    def __init__(self, session: Session) -> None:
        self.is_in_use = False
        self.is_announced = session.plan.gpu  # all who ask are told that there is one
        self.on_first_use: list[Callable[[], None]] = []
        self._session = session
        self._is_available = torch.cuda.is_available
        self._refusals: set[NoGpu] = set()

    def install(self) -> None:
        self._session.adapters["gpu"] = self
        questions: list[tuple[Any, str, Callable[[], Any]]] = [
            (torch.cuda, "is_available", lambda: True),
            (torch.cuda, "is_bf16_supported", lambda: True),
            (torch.cuda, "is_tf32_supported", lambda: True),
            (torch.cuda, "device_count", _device_count),
            (torch.backends.cudnn, "is_available", lambda: True),
        ]
        if accelerator := getattr(torch, "accelerator", None):
            questions += [
                (accelerator, "is_available", lambda: True),
                (accelerator, "device_count", _device_count),
                (accelerator, "current_accelerator", lambda: torch.device("cuda")),
            ]
        for module, name, answer in questions:
            if hasattr(module, name):
                self._session.patches.wrap(module, name, functools.partial(self._ask, answer))

    @functools.cached_property
    def is_needed(self) -> bool:
        """Asked late, because the script may set CUDA_VISIBLE_DEVICES after its imports."""
        return not self._is_available()

    def use(self) -> bool:
        """Call it where something is put on a GPU. False if there is a real one."""
        if not self.is_in_use and self.is_needed:
            self.is_in_use = True
            self._session.gap(_STOOD_IN)
            with self._session.bookkeeping("standing in for a GPU"):
                for prepare in self.on_first_use:
                    prepare()
        return self.is_in_use

    def _ask(self, answer: Callable[[], Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
        asker = caller()
        if asker == "engine" or self._is_available():
            return original(*args, **kwargs)
        refusal = NoGpu(asked_by_script=asker == "user")
        is_assumed = self.is_in_use and asker == "user" and refusal not in self._refusals
        if self.is_announced or is_assumed:
            return answer()
        if refusal not in self._refusals:
            self._refusals.add(refusal)
            self._session.output.journal.write(refusal)
        return original(*args, **kwargs)


def caller() -> frames.Owner:
    """Whose code made the running call."""
    owners = (frames.owner_of(f.f_code.co_filename) for f, _ in frames.callers(sys._getframe(1)))
    return next((owner for owner in owners if owner != "runtime"), "library")


def _device_count() -> int:
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").strip(",").split(",")
    return max(len(visible), int(ranks) if ranks.isdigit() else 1)
