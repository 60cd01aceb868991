"""Guard a library once the script imports it."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from dryfit.guard import notes
from dryfit.patching.imports import after_import


def when_imported(module: str, shared: str, patch: Callable[[Any], None]) -> None:
    """Patch a library once the script imports it. A release that moved things earns a note."""

    def apply(imported: types.ModuleType) -> None:
        try:
            patch(imported)
        except Exception as error:
            notes.add(shared, f"This version of {module} could not be fully guarded: {error}")

    after_import(module, apply)
