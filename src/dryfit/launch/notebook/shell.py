"""IPython's shell, with no front end, no history and no installers."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.process import getoutput
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from dryfit.launch.notebook import commands

_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_NEED_A_PERSON = ("debug", "pdb", "edit", "gui", "tensorboard")
_SHELLS = ("bash", "sh", "zsh")
_NO_INSTALLING = "a check installs nothing"
_UNGUARDED = "the portable guard cannot cover shell commands"


class Shell(InteractiveShell):  # type: ignore[misc]
    note: Callable[[str], None]
    portable = False
    # What a magic such as `%run` caught and would only have shown.
    caught: BaseException | None = None
    # A kernel goes on after `!python train.py` has failed, but then the notebook has not passed.
    failed_program: subprocess.CalledProcessError | None = None

    def init_virtualenv(self) -> None:
        """A kernel imports from its own environment only."""

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no window."""

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        return super().enable_matplotlib("inline")

    def ask_exit(self) -> None:
        raise SystemExit

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.caught = self.caught or sys.exc_info()[1]

    showsyntaxerror = showtraceback

    def system(self, cmd: str) -> None:
        command = self._allowed(self.var_expand(cmd, depth=1))
        sys.stdout.flush()
        shell = os.environ.get("SHELL") if os.path.exists(os.environ.get("SHELL", "")) else None
        status = subprocess.call(command, shell=True, executable=shell, stdin=subprocess.DEVNULL)
        self.user_ns["_exit_code"] = status
        if status and commands.starts_python(command):
            error = subprocess.CalledProcessError(status, command)
            self.failed_program = self.failed_program or error

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        command = self.var_expand(cmd, depth=depth + 1)
        if self._is_unguarded(commands.without_installers(command)):
            # Going on with no output could look like a fault in the data.
            raise PermissionError(f"`{_brief(command)}` was not run: {_UNGUARDED}")
        output = getoutput(self._allowed(command))
        return SList(output.splitlines()) if split else LSString(output)

    def restrain_magics(self) -> None:
        """Skip or vet the magics that install, need a person, or start another program."""
        # Finding a magic loads its whole family, so all are found before any is replaced.
        skipped = dict.fromkeys(_INSTALLERS, _NO_INSTALLING)
        skipped |= dict.fromkeys(_NEED_A_PERSON, "it needs a person")
        for name in skipped:
            self.find_line_magic(name)
        for name, reason in skipped.items():
            self.register_magic_function(self._skipper(f"%{name}", reason), "line_cell", name)
        family = self.find_cell_magic("script").__module__
        for name, magic in list(self.magics_manager.magics["cell"].items()):
            if getattr(magic, "__module__", "") == family:
                self.register_magic_function(self._vetted(name, magic), "cell", name)

    def _skipper(self, name: str, reason: str) -> Callable[..., None]:
        return lambda line, cell=None: self.skip(f"{name} {line}", reason)

    def _vetted(self, name: str, magic: Callable[[str, str], Any]) -> Callable[[str, str], Any]:
        def run(line: str, cell: str) -> Any:
            program = "".join(line.split()[:1]) if name == "script" else name
            if os.path.basename(program) in _SHELLS:
                return magic(line, self._allowed(cell))
            return self.skip(f"%%{name} {line}", _UNGUARDED) if self.portable else magic(line, cell)

        return run

    def skip(self, command: str, reason: str) -> None:
        self.note(f"`{_brief(command)}` was not run, since {reason}")

    def _allowed(self, command: str) -> str:
        kept = commands.without_installers(command)
        if self._is_unguarded(kept):
            self.skip(command, _UNGUARDED)
            return commands.NO_OP
        for line, left in zip(command.split("\n"), kept.split("\n"), strict=True):
            if line != left:
                self.note(f"the installer in `{_brief(line)}` was not run, since {_NO_INSTALLING}")
        return kept

    def _is_unguarded(self, command: str) -> bool:
        return self.portable and not commands.is_guarded_in_python(command)


def start(note: Callable[[str], None], *, portable: bool) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.display_page = True
    config.InteractiveShell.colors = "nocolor"
    shell: Shell = Shell.instance(config=config, user_module=sys.modules["__main__"])
    shell.note, shell.portable = note, portable
    shell.display_formatter.active_types = ["text/plain"]  # so that no figure is ever drawn
    shell.extension_manager.load_extension("storemagic")
    shell.restrain_magics()
    return shell


def _brief(command: str) -> str:
    text = " ".join(command.split())
    return text if len(text) <= 60 else f"{text[:57]}..."
