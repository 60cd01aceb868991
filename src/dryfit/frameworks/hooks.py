"""Attach each adapter when the script imports its framework, and not before."""

from __future__ import annotations

import functools
import gc
import importlib
import os
from typing import Any

from dryfit.evidence.run import Gap
from dryfit.frameworks import readers
from dryfit.frameworks.seeds import Seeds
from dryfit.tracing.function_calls import FunctionCalls
from dryfit.tracing.session import Session

Adapters = dict[str, tuple[str, ...]]

# The imported module, and the adapters' modules, each with an `install(session, module)`.
REHEARSING: Adapters = {
    "torch": (
        "torch.operators",
        "torch.modules",
        "torch.loaders",
        "torch.large.weights",
        "torch.sharding",
    ),
    "tensorflow": (
        "tensorflow.operators",
        "tensorflow.functions",
        "tensorflow.datasets",
        "tensorflow.sessions",
        "real_weights",
    ),
    "jax": ("jax.operators", "jax.functions", "real_weights"),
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


def prepare_rehearsal(session: Session, folder: str, *, main: bool, launched: bool) -> None:
    # Hollow steps are many tiny operations. On a busy machine, threads that spin while they
    # wait make each of those cost milliseconds.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # At the usual threshold, collections take a tenth of a framework's import, and a fifth of
    # a hollow step, whose operations are kept just long enough to count as long-lived.
    gc.set_threshold(20_000, 1)
    rank = os.environ.get("LOCAL_RANK", "")
    if main or launched or rank.isdigit():
        seeds = Seeds(session, int(rank) if rank.isdigit() and not main else 0)
        seeds.fix()
        session.closing_gaps.append(seeds.gap)
    calls = FunctionCalls(folder)
    calls.watch(session.patches)
    session.share_calls = calls.share
    if main:
        session.closing_gaps.append(calls.gap)


def _attach(session: Session, adapters: tuple[str, ...], module: Any) -> None:
    for adapter in adapters:
        try:
            importlib.import_module(f"dryfit.frameworks.{adapter}").install(session, module)
        except Exception as error:  # a release has moved something private
            version = getattr(module, "__version__", "")
            part = adapter.rpartition(".")[2]
            session.gap(Gap(f"{module.__name__} {version}: its {part} went unwatched ({error!r})"))
