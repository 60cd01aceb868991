"""Find tensor-shape faults in a training script, without changing it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dryfit.api.check import check
    from dryfit.api.explain import explain
    from dryfit.api.fix import fix
    from dryfit.api.scan import scan
    from dryfit.api.watch import watch
    from dryfit.findings import Finding, Report, Sample, ShapeFault

__all__ = ["Finding", "Report", "Sample", "ShapeFault", "check", "explain", "fix", "scan", "watch"]


def __getattr__(name: str) -> Any:
    # The script's own interpreter imports this package too, and needs none of these.
    if name not in __all__:
        raise AttributeError(f"module 'dryfit' has no attribute {name!r}")
    home = f"dryfit.api.{name}" if name.islower() else "dryfit.findings"
    found = getattr(importlib.import_module(home), name)
    if name.islower():
        found = importlib.import_module("dryfit.settings").with_defaults(found)
    return globals().setdefault(name, found)


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext dryfit`."""
    importlib.import_module("dryfit.watching.extension").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    importlib.import_module("dryfit.watching.extension").unload()


def __dir__() -> list[str]:
    return __all__
