"""What a reader is asked for, and the two ways in which it can decline."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from dryfit.evidence.survey import Array, Limit, Role
from dryfit.formats.roles import role_of

_MOST_STRAYS = 6
_MOST_IDS = 2000


class Unreadable(Exception):
    """The file is at fault. The text follows the file's name in a report."""


class Unread(Exception):
    """The file may be sound, but was not read. The text says why."""


@dataclass
class Request:
    decode: bool = False
    role: Role = ""  # of the whole file, as its place in the layout suggests
    limit: Limit | None = None
    has_labels: bool = False
    seen: dict[str, set[int]] = field(default_factory=dict)  # an answer: the ids under each key

    def role_for(self, key: str) -> Role:
        role = role_of(key) or self.role
        return role if role == "label" or (self.limit and not self.has_labels) else ""

    def beside(self, keys: Iterable[str]) -> None:
        """Tokens are held to the limit only in samples that have no labels."""
        self.has_labels = any(role_of(key) == "label" for key in keys)

    def with_ids(self, array: Array, ids: Collection[int], own: Limit | None = None) -> Array:
        """Note an array's distinct ids. `own` is a limit that its file declares."""
        seen = self.seen.setdefault(array.key, set())
        seen.update(ids)
        if len(seen) > 2 * _MOST_IDS:
            self.seen[array.key] = extremes(seen)
        for limit in (self.limit, own):
            if limit and limit.classes and ids and (min(ids) < 0 or max(ids) >= limit.classes):
                strays = sorted(each for each in ids if not 0 <= each < limit.classes)
                del strays[_MOST_STRAYS - 2 : -2]
                bilevel = len(ids) == 2 and set(ids) == {0, 255}
                return array._replace(strays=tuple(strays), limit=limit, bilevel=bilevel)
        return array


def extremes(ids: set[int]) -> set[int]:
    """The lowest and highest ids, where there are too many to keep."""
    ordered = sorted(ids)
    del ordered[_MOST_IDS // 2 : -_MOST_IDS // 2]
    return set(ordered)


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Unread(f"{module} is not installed; run `pip install 'dryfit[{extra}]'`") from None
    except Exception as error:  # a broken install is no fault of the file
        raise Unread(f"{module} cannot be imported: {error}") from None
