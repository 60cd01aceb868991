"""`dryfit.watch`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager

from dryfit.api.shared import AnyPath, several
from dryfit.diagnosis.names import require_known
from dryfit.report import files
from dryfit.watching.in_process import Watch


def watch(
    *, report: AnyPath | Iterable[AnyPath] = (), ignore: str | Iterable[str] = ()
) -> AbstractContextManager[None]:
    """Explain a shape error that ends the `with` block, as `dryfit run` does for a script.

    Training is real. The report goes to standard error, and the error goes on its way.
    """
    require_known(several(ignore))  # it drops warnings, and a crash gives only errors
    return Watch(files.usable(several(report)))
