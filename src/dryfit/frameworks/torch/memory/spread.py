"""How the ranks of a job share a model out."""

from __future__ import annotations

from dataclasses import dataclass

from dryfit.tracing.session import Session


@dataclass
class Spread:
    shards: int = 1  # of the weights, the gradients and the optimizer's state
    widening: int = 1  # FSDP keeps its shards in a wider dtype than it computes in
    gathered: int = 0  # the bytes of the weights that are whole at one time
    has_buckets: bool = False  # DDP's second copy of the gradients

    def share_of(self, size: int) -> int:
        return size * self.widening // self.shards

    @classmethod
    def of(cls, session: Session) -> Spread:
        spread: Spread = session.adapters.setdefault("torch.spread", cls())
        return spread
