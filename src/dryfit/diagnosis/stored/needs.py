"""How sure it is that training needs a key of a table, going by its name and by what it holds."""

from __future__ import annotations

import enum
from collections import Counter

from dryfit.diagnosis.stored.case import StoredColumn
from dryfit.formats.roles import INPUTS, names_content, role_of, words_in

_METADATA = frozenset(
    "id idx index uid uuid guid key hash url link meta metadata info extra note notes comment "
    "comments source author user date time timestamp created updated year license lang language "
    "title subtitle name system tools functions history context hint explanation rationale "
    "reasoning description keywords topic domain split version optional".split()
)
_LABELS = frozenset("label labels target targets class cls y ner pos".split())
_MAY_BE_THE_TEXT = frozenset("comment comments description title source context".split())
_ANSWERS = ("answer", "completion", "output", "response", "messages", "conversations")
_SCORES = ("score", "rating", "reward")
_FILES = INPUTS | frozenset("file filename filepath path".split())
_PARENTS = ("translation", "chosen", "rejected")  # whose fields are all content
_PROSE, _SURELY_FEW = 20, 2


class Need(enum.Enum):
    """The value is the largest share of the records in which a gap is a fault, and not a habit."""

    CERTAIN = 0.2
    LIKELY = 0.05
    UNKNOWN = 0.02
    NONE = 0.0

    def is_fault(self, gaps: int, total: int) -> bool:
        least = _SURELY_FEW if self is Need.LIKELY else 0
        return 0 < gaps <= max(self.value * total, least)


# Keys whose part depends on another: most instructions need no input.
_BESIDE = {
    "input": {"instruction": Need.NONE},
    "source": {"target": Need.CERTAIN},
    "context": {"question": Need.LIKELY},
}


def need_of(column: StoredColumn, family: list[StoredColumn]) -> Need:
    key, keys = column.key.lower(), {each.key.lower() for each in family}
    parent, dot, _ = key.partition(".")
    words = set(words_in(column.key))
    for partner, need in _BESIDE.get(key, {}).items():
        if partner in keys:
            return need
    if column.kind in ("conversation", "image", "audio") and key != "history":
        return Need.CERTAIN
    if not key or parent in _PARENTS or (not dot and names_content(column.key)):
        return Need.CERTAIN
    is_label = role_of(key) == "label" and not words & _METADATA - {"id"}
    if not dot and (is_label or key in _SCORES):
        return _need_of_label(column, keys)
    is_tensor = column.kind == "array" and bool(column.counts.most_common(1)[0][0].shape)
    is_prose = column.kind == "text" and quantile(length_counts(column), 0.5) >= _PROSE
    if words & _METADATA and not words & _FILES:
        if is_prose and words & _MAY_BE_THE_TEXT and not any(map(_is_input, family)):
            return Need.LIKELY
        return Need.UNKNOWN if is_tensor and not dot else Need.NONE
    is_likely = not dot and (is_prose or words & _FILES)
    return Need.LIKELY if is_tensor or is_likely else Need.UNKNOWN


def _need_of_label(column: StoredColumn, keys: set[str]) -> Need:
    """A `category` or a `score` is the target only where nothing else is."""
    if _LABELS.intersection(words_in(column.key)):
        return Need.CERTAIN
    if any(_LABELS.intersection(words_in(each)) for each in keys):
        return Need.UNKNOWN
    if column.ids or (column.kind == "objects" and "tokens" in keys):
        return Need.CERTAIN
    is_metadata = column.kind == "objects" or not keys.isdisjoint(_ANSWERS)
    return Need.UNKNOWN if is_metadata else Need.LIKELY


def _is_input(column: StoredColumn) -> bool:
    is_named = names_content(column.key) or _FILES.intersection(words_in(column.key))
    return bool(is_named) or column.kind in ("conversation", "image", "audio")


def length_counts(column: StoredColumn) -> Counter[int]:
    counts: Counter[int] = Counter()
    for group in column.groups:
        for holder in group.containers.values():
            if column.key in holder.lengths:
                counts.update(holder.lengths[column.key].counts)
    return counts


def quantile(counts: Counter[int], share: float) -> int:
    left = share * counts.total()
    for length in sorted(counts):
        if (left := left - counts[length]) <= 0:
            return length
    return 0
