"""Run every cell in order, so that frames name the notebook and lines count through all of it."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import inspect
import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from IPython.utils.capture import capture_output

from dryfit.evidence import cells
from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.launch.notebook import python, shell
from dryfit.launch.notebook.reading import Cell, code_cells

_INLINE = "module://matplotlib_inline.backend_inline"


def run_notebook(run: RunConfig) -> BaseException | None:
    """Returns what ended it early. As in a kernel, an event loop is running all the while."""
    notebook = _Notebook(run)
    os.chdir(os.path.dirname(notebook.path))
    sys.path.insert(0, "")  # so that imports follow `%cd`
    os.environ["MPLBACKEND"] = _INLINE
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop.run_until_complete(notebook.run())


class _Notebook:
    def __init__(self, run: RunConfig) -> None:
        self.path = os.path.abspath(run.target)
        self._name, self._shared = os.path.normpath(run.target), run.shared
        self._cells = code_cells(self.path)
        self._running = self._cells[0]
        self._shell = shell.start(self._note, portable=run.guard == "portable")
        self._offsets: dict[Cell, int] = {}
        self._text = ""
        transform = self._shell.input_transformer_manager.transform_cell
        for cell in self._cells:
            self._text += cells.heading(cell.number) + "\n"
            self._offsets[cell] = self._text.count("\n")
            with contextlib.suppress(SyntaxError):  # running the cell will raise it again
                self._text += python.if_valid(python.as_python(cell.source, transform))
        self._label_warnings()

    async def run(self) -> BaseException | None:
        for cell in self._cells:
            self._running = cell
            error = await self._attempt(cell)
            if isinstance(error, SystemExit) and cell is not self._cells[-1]:
                self._note("it exits, so the later cells were not run")
            if error is not None and not (cell.may_raise and isinstance(error, Exception)):
                return error
            if error is not None:
                self._note(f"its rest, after the {type(error).__name__} that its tag allows")
        return self._shell.failed_program

    async def _attempt(self, cell: Cell) -> BaseException | None:
        # Tracebacks, `inspect`, AutoGraph and dryfit's own evidence all read the source from here.
        lines = [f"{line}\n" for line in self._text.split("\n")[:-1]]
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)
        self._shell.caught = None
        try:
            with self._surroundings(cell):
                for code in self._compiled(cell):
                    result = eval(code, self._shell.user_global_ns, self._shell.user_ns)
                    if code.co_flags & inspect.CO_COROUTINE:
                        await result
                    if self._shell.caught is not None:
                        return self._shell.caught
        except BaseException as error:
            return error
        await asyncio.sleep(0)  # for the tasks that the cell started
        return None

    def _compiled(self, cell: Cell) -> list[Any]:
        """One code object for each statement. The value of a last expression is displayed."""
        compiler = self._shell.compile
        code = python.as_python(cell.source, self._shell.transform_cell)
        try:
            body = ast.parse("\n" * self._offsets[cell] + code, self.path).body
        except SyntaxError:
            ast.parse(code, f"{self._name}:cell {cell.number}")  # raises it with the cell's lines
            raise
        shown = body and isinstance(body[-1], ast.Expr) and not code.rstrip().endswith(";")
        with compiler.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            return [
                compiler(ast.Interactive([node]), self.path, "single")
                if shown and node is body[-1]
                else compiler(ast.Module([node], []), self.path, "exec")
                for node in body
            ]

    @contextlib.contextmanager
    def _surroundings(self, cell: Cell) -> Iterator[None]:
        self._shell.events.trigger("pre_execute")
        self._shell.caught = None  # an extension's trouble is not the cell's
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._shell.builtin_trap)
            stack.enter_context(self._shell.display_trap)
            if name := python.captured_as(cell.source):
                self._shell.user_ns[name] = stack.enter_context(capture_output())
            yield
        self._shell.events.trigger("post_execute")
        self._shell.execution_count += 1

    def _note(self, text: str) -> None:
        notes.add(self._shared, f"{self._name}:cell {self._running.number}: {text}")

    def _label_warnings(self) -> None:
        usual = warnings.formatwarning

        def labelled(message: Any, category: Any, file: str, number: int, line: Any = None) -> str:
            if file == self.path:
                line = linecache.getline(file, number)
                cell, number = cells.spot_of(self._text, number)
                file = f"{self._name}:cell {cell}"
            return usual(message, category, file, number, line)

        warnings.formatwarning = labelled  # type: ignore[assignment]
