"""Attach each adapter when the script imports its framework, and not before."""

from __future__ import annotations

import functools
import importlib
import os
import random
from typing import Any

from dryfit.evidence.run import Gap
from dryfit.frameworks import readers
from dryfit.patching.imports import after_import
from dryfit.tracing.session import Session

Adapters = dict[str, tuple[str, ...]]

# The imported module, and the adapters' modules, each with an `install(session, module)`.
REHEARSING: Adapters = {
    "torch": ("torch.operators", "torch.modules", "torch.loaders"),
    "tensorflow": ("tensorflow.operators", "tensorflow.functions", "tensorflow.datasets"),
    "jax": ("jax.operators", "jax.functions"),
    "keras": ("keras.layers", "keras.training"),
    "tf_keras": ("keras.layers", "keras.legacy"),
    "einops": ("einops",),
    "transformers": ("transformers",),
}
WATCHING = REHEARSING | {
    "torch": ("torch.watch", "torch.loaders"),
    "tensorflow": ("tensorflow.watch", "tensorflow.functions", "tensorflow.watched_datasets"),
}


def attach(session: Session, table: Adapters) -> None:
    session.patches.on_undo(session.files.watch())
    readers.install(session)
    for framework, adapters in table.items():
        session.patches.after_import(framework, functools.partial(_attach, session, adapters))


def prepare_rehearsal(*, main: bool) -> None:
    # Replayed steps are many tiny operations. On a busy machine, threads that spin while they
    # wait make each of those cost milliseconds.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    rank = os.environ.get("LOCAL_RANK", "")
    if main or rank.isdigit():
        _fix_seeds(0 if main else int(rank))


def _attach(session: Session, adapters: tuple[str, ...], module: Any) -> None:
    for adapter in adapters:
        try:
            importlib.import_module(f"dryfit.frameworks.{adapter}").install(session, module)
        except Exception as error:  # a release has moved something private
            version = getattr(module, "__version__", "")
            part = adapter.rpartition(".")[2]
            session.gap(Gap(f"{module.__name__} {version}: its {part} went unwatched ({error!r})"))


def _fix_seeds(seed: int) -> None:
    """A second attempt must meet the same batches as the first. The script's own seeds win."""
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    after_import("torch", lambda module: module.default_generator.manual_seed(seed))
