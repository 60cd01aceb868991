"""PyTorch's tracer sees only the main thread, so a crash in another is read as a real run's is."""

from __future__ import annotations

from types import FrameType

from dryfit.frameworks.torch.layers import ModuleLayers
from dryfit.tracing.session import Session


def install(session: Session, layers: ModuleLayers) -> None:
    def read(error: BaseException, stack: list[FrameType]) -> None:
        if any(frame.f_globals.get("__name__") == "threading" for frame in stack):
            from dryfit.frameworks.torch import call_log, crashes

            crashes.read(session, layers, call_log.CallLog(), error, stack)

    session.crash_readers.append(read)
