"""TensorFlow and JAX get no hollow weights, which matters if the memory then runs out."""

from __future__ import annotations

from typing import Any

from dryfit.evidence.run import RealWeights
from dryfit.tracing.session import Session


def install(session: Session, _: Any) -> None:
    if session.replays:
        session.output.journal.write(RealWeights())
