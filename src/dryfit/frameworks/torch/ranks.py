"""Let the ranks of a job choose for themselves what to compute, without ever waiting in vain.

One rank's computed step is another's hollow one, so no collective may lie in what that leaves out.
"""

from __future__ import annotations

from inspect import signature
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from dryfit.evidence.run import Gap
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.gradients import Gradients
from dryfit.frameworks.torch.memory.spread import Spread
from dryfit.tracing.session import Session

_UNSYNCHRONISED = Gap("the exchange of gradients between ranks; `--full` runs it")


def note_rank(session: Session) -> None:
    """Lightning's launcher and `spawn` set no RANK, so the process group is asked."""

    def joining(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if torch.distributed.get_world_size() > 1:
            session.output.join_as(torch.distributed.get_rank())
        return result

    if torch.distributed.is_available():
        session.patches.wrap(torch.distributed, "init_process_group", joining)


def is_wrapper(module: Any) -> bool:
    """Whether a call only passes through it. Lightning sends its steps through `forward`."""
    if isinstance(module, DistributedDataParallel):
        return True
    forward = vars(module).get("forward") if hasattr(type(module), "training_step") else None
    return forward is not None and not private.is_compiled(forward)


class Ranks:
    def __init__(self, session: Session, gradients: Gradients) -> None:
        self._session, self._gradients = session, gradients

    def install(self) -> None:
        if not torch.distributed.is_available():
            return
        note_rank(self._session)
        self._session.patches.wrap(DistributedDataParallel, "forward", self._alone)
        self._session.patches.wrap(DistributedDataParallel, "__init__", self._wrapping)
        for name in private.collectives():
            self._session.patches.wrap(torch.distributed.ProcessGroup, name, self._collective)

    def _wrapping(self, original: Any, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
        """Rank 0 would send all of its weights to the others."""
        if self._gradients.hollow.lacks_weights and "init_sync" in signature(original).parameters:
            kwargs["init_sync"] = False
        original(wrapper, *args, **kwargs)
        Spread.of(self._session).has_buckets = not wrapper.gradient_as_bucket_view

    def _alone(self, original: Any, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Without DDP's own forward pass, its backward pass exchanges nothing either."""
        session = self._session
        if session.plan.computes_all or session.output.rank is None:
            return original(wrapper, *args, **kwargs)
        session.gap(_UNSYNCHRONISED)
        session.steps.faithful &= not session.steps.training
        args, kwargs = private.to_own_device(wrapper, args, kwargs)
        return wrapper.module(*args, **kwargs)

    def _collective(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Every rank meets these in its first step, which is always computed."""
        if self._gradients.busy:
            self._gradients.hollow.compute_all("the model or its optimizer talks to other ranks")
        return original(*args, **kwargs)
