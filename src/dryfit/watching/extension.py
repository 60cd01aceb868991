"""`%load_ext dryfit`: explain a shape error under the cell that raised it."""

from __future__ import annotations

import linecache
from contextlib import ExitStack
from typing import Any

from dryfit.evidence import cells
from dryfit.evidence.graph import Place
from dryfit.launch.notebook.python import if_valid
from dryfit.tracing import frames
from dryfit.watching.in_process import Watch

_NAME = f"this{cells.SUFFIX}"  # a kernel is not told the name of its notebook
_loaded = ExitStack()


def load(shell: Any) -> None:
    unload()
    watch, text = Watch(command="dryfit check NOTEBOOK.ipynb"), _Text(shell)
    _loaded.enter_context(watch)

    def after_cell(result: Any) -> None:
        if result is not None and result.error_in_exec is not None:
            watch.explain(result.error_in_exec)

    shell.events.register("post_run_cell", after_cell)
    _loaded.callback(shell.events.unregister, "post_run_cell", after_cell)
    shell.compile.cache = text.cache
    _loaded.callback(vars(shell.compile).pop, "cache", None)


def unload() -> None:
    _loaded.close()


class _Text:
    """The cells that have run, as one module, so that a name can be followed across them."""

    def __init__(self, shell: Any) -> None:
        self._lines: list[str] = []
        self._cache = shell.compile.cache
        for file, number in getattr(shell.compile, "_filename_map", {}).items():
            self._add(file, number, "".join(linecache.getlines(file)))

    def cache(self, code: str, number: int = 0, *args: Any, **kwargs: Any) -> str:
        """IPython calls this to name each cell's file, just before it compiles the cell."""
        file: str = self._cache(code, number, *args, **kwargs)
        self._add(file, number, code)
        return file

    def _add(self, file: str, number: int, code: str) -> None:
        self._lines.append(f"{cells.heading(number)}\n")
        frames.alias_cell(file, Place(_NAME, len(self._lines)))
        self._lines += [f"{line}\n" for line in if_valid(code).split("\n")]
        linecache.cache[_NAME] = (0, None, self._lines, _NAME)
