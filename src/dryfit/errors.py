"""Errors that dryfit shows as one line, without a traceback, and how its own bugs are shown."""

import os
import traceback


class UsageError(ValueError):
    """The command cannot be carried out as given."""


class ScriptSyntaxError(ValueError):
    """The script is not valid Python, so nothing was run."""

    def __init__(self, path: str, line: int, message: str) -> None:
        super().__init__(f"{path}:{line}: {message}")
        self.path, self.line, self.message = path, line, message


def is_debugging() -> bool:
    return bool(os.environ.get("DRYFIT_DEBUG"))


def show_if_debugging() -> None:
    """In an `except` block that keeps a bug of dryfit's from the user."""
    if is_debugging():
        traceback.print_exc()
