"""Limits on ids that computed steps have shown, to which every later batch is held."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dryfit.evidence.data import Field
from dryfit.evidence.graph import VOID_IDS, Ids, Op, Tensor

_COMPARISONS = frozenset(
    "eq ne lt le gt ge equal notequal less lessequal greater greaterequal".split()
)
_SETTLED = 50  # batches with no higher id, after which a higher one is news


class IdLimits:
    def __init__(self) -> None:
        self._ops: dict[tuple[str, int], Op] = {}
        self._screened: set[str] = set()
        self._on_picked_ids: set[int] = set()  # the model chose which ids to use
        self._highest: dict[str, tuple[int, int]] = {}  # in each field, and in which batch
        self._batches = 0

    def learn(self, op: Op) -> None:
        if op.id_input.learned:
            self._on_picked_ids.add(op.attrs.limit)
        if op.id_input.source:
            self._ops.setdefault((op.id_input.source, op.attrs.limit), op)

    def has_untried_ids(self, fields: Sequence[Field]) -> bool:
        """Call it for each batch. Stand-in values might never pick the id that would fail.

        A detector, for one, takes only the labels of the boxes that its proposals match.
        """
        self._batches += 1
        found = False
        for field in fields:
            highest, since = self._highest.get(field.key, (-1, self._batches))
            if field.ids is not None and (high := field.ids.high) > highest:
                self._highest[field.key] = (high, self._batches)
                is_news = self._batches - since > _SETTLED and "int" in field.dtype
                found |= any(is_news or highest < limit <= high for limit in self._on_picked_ids)
        return found

    def note_screening(self, outputs: Sequence[Tensor]) -> None:
        """A script that compares its ids with something is masking the odd ones on purpose."""
        for op in (tensor.op for tensor in outputs):
            if op is not None and op.name.replace("_", "").lower() in _COMPARISONS:
                if not any(tensor.learned for tensor in op.inputs):
                    self._screened.update(tensor.source for tensor in op.inputs if tensor.source)

    def is_screened(self, op: Op) -> bool:
        return op.id_input.source in self._screened

    def broken(self, fields: Sequence[Field]) -> Iterator[tuple[Op, Ids]]:
        for (key, limit), op in self._ops.items():
            for field in fields:
                if field.key == key and field.ids and is_overflow(field.ids, limit):
                    yield op, field.ids


def is_overflow(ids: Ids, limit: int) -> bool:
    """Voids and negative ids are left out: scripts pass those on purpose."""
    return any(n >= limit for n in ids.outside(limit, VOID_IDS))
