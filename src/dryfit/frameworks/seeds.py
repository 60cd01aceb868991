"""Seed the global generators, so that a second attempt meets the same batches as the first."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from dryfit.evidence.run import Gap
from dryfit.patching.patches import Function
from dryfit.tracing.session import Session


class Seeds:
    """The script's own seeds win, since it sets them later."""

    def __init__(self, session: Session, offset: int) -> None:
        self._session = session
        self._seed = (session.plan.seed + offset) % 2**32
        # For each generator that the script has not seeded: whether anything has drawn from it.
        self._unseeded: dict[str, Callable[[], bool]] = {}

    def fix(self) -> None:
        random.seed(self._seed)
        self._follow("random", random.getstate, (random, "seed"))
        self._session.patches.after_import("numpy.random", self._fix_numpy)
        self._session.patches.after_import("torch", self._fix_torch)

    def gap(self) -> Gap | None:
        if not self._session.steps.count or not any(used() for used in self._unseeded.values()):
            return None
        return Gap(
            "other shuffles and splits: the script leaves some random numbers unseeded, and only "
            f"`--seed {self._session.plan.seed}` was tried"
        )

    def _fix_numpy(self, module: Any) -> None:
        module.seed(self._seed)
        self._follow("numpy", lambda: repr(module.get_state()), (module, "seed"))

    def _fix_torch(self, torch: Any) -> None:
        generator = torch.default_generator
        generator.manual_seed(self._seed)
        torch.cuda.manual_seed_all(self._seed)  # put off until CUDA starts, if it ever does
        seeders = ((torch, "manual_seed"), (torch.random, "manual_seed"))
        self._follow("torch", lambda: generator.get_state().tolist(), *seeders)

    def _follow(self, name: str, state: Callable[[], object], *seeders: tuple[Any, str]) -> None:
        def seed(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            self._unseeded.pop(name, None)
            return original(*args, **kwargs)

        with self._session.bookkeeping("following a random generator"):
            first = state()
            self._unseeded[name] = lambda: state() != first
            for owner, function in seeders:
                self._session.patches.wrap(owner, function, seed)
