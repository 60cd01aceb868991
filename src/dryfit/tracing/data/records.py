"""The records from which a data set makes its samples, such as a list of parsed lines."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dryfit.tracing import frames
from dryfit.tracing.graph import arrays


class Records:
    """Whatever a data set holds that has one entry for each sample. None of its code is run."""

    def __init__(self, owner: Any) -> None:
        self._columns: dict[str, Any] = {}
        with suppress(Exception):
            held = {"data": owner} if type(owner) is list else vars(owner)
            self.count = len(owner)
            for name, value in held.items():
                if _is_a_table(value) and len(value) == self.count:
                    self._columns[name] = value

    def __bool__(self) -> bool:
        return bool(self._columns)

    def at(self, position: int) -> dict[str, Any]:
        """Under names such as `rows[i]`."""
        found = {}
        for name, column in self._columns.items():
            with suppress(Exception):
                entry = column.iloc[position] if hasattr(column, "iloc") else column[position]
                found[f"{name}[i]"] = plain(entry)
        return found


def plain(entry: Any) -> Any:
    """A row of pandas as a dictionary."""
    return entry.to_dict() if hasattr(type(entry), "iloc") else entry


def _is_a_table(value: Any) -> bool:
    if type(value) in (list, tuple):
        return True
    is_a_librarys = hasattr(type(value), "iloc") or hasattr(type(value), "column_names")
    is_array = arrays.is_array(value) and bool(arrays.shape_of(value))
    return (is_a_librarys or is_array) and not frames.is_of_users_class(value)
