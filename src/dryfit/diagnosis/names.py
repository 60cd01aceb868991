"""Check the names of causes that a user gives."""

from __future__ import annotations

from collections.abc import Iterable

from dryfit.errors import UsageError


def require_known(names: Iterable[str]) -> None:
    for name in names:
        from dryfit.diagnosis.catalogue import CAUSES  # slow to import, and most commands name none

        if name not in CAUSES:
            raise UsageError(f"no such cause: {name}; `dryfit causes` lists them")
