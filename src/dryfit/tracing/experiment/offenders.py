"""Turn the offenders of an experiment into evidence: what sets each apart, and where it is kept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dryfit.evidence import messages
from dryfit.evidence.data import Origins, Row
from dryfit.evidence.run import Tested
from dryfit.tracing.data.sources import Item
from dryfit.tracing.experiment.contrast import Difference, Norm
from dryfit.tracing.experiment.trials import Raised
from dryfit.wording import shape_text

_STRUCTURAL = ("key", "type", "dtype", "shape")


class Offender(NamedTuple):
    item: Item
    raised: Raised
    origins: Origins | None = None


def by_kind(
    offenders: Iterable[Offender], norm: Norm, original: Raised, **fields: Any
) -> Iterator[Tested]:
    """The first offender that failed as the script did decides which kind is the run's own."""
    kinds: dict[object, list[Offender]] = {}
    for found in offenders:
        (difference,) = norm.differences([found.item.value])
        # One line of a collate function refuses samples for many reasons.
        trait = difference.trait if difference and found.raised.failure.stage == "batching" else ""
        kind = None if found.raised.repeats(original) else found.raised.kind
        kinds.setdefault((kind, trait if trait in _STRUCTURAL else ""), []).append(found)
    own = next(group for group in kinds.values() if group[0].raised.repeats(original))
    for group in kinds.values():
        differences = norm.differences([found.item.value for found in group])
        rows = [
            located(told(found.item.row._replace(error=_detail(found)), own), found.origins, own)
            for found, own in zip(group, differences, strict=True)
        ]
        other = None if group is own else group[0].raised.failure
        yield tested(rows, differences, failure=other, **fields)


def _detail(found: Offender) -> str:
    fields = [field for field in found.item.row.fields if field.shape]
    if fields and messages.says_shapes(found.raised.failure.error, found.raised.failure.message):
        return ", ".join(shape_text(field.shape) for field in fields)
    return found.raised.text


def tested(rows: Sequence[Row], differences: Iterable[Difference | None], **fields: Any) -> Tested:
    common = Counter(found._replace(own="") for found in differences if found).most_common(1)
    if not common:
        return Tested(rows, **fields)
    trait, key, _, usual = common[0][0]
    return Tested(rows, trait=trait, key=key, usual=usual, **fields)


def told(row: Row, difference: Difference | None) -> Row:
    return row._replace(error=f"`{difference.key}` {difference.own}") if difference else row


def located(row: Row, origins: Origins | None, difference: Difference | None = None) -> Row:
    """With its line in a table, which comes first unless a file of its own may be at fault."""
    found = origins.of(row.position, row.error) if origins else None
    if origins is None or found is None or (row.files and not _is_of_a_record(difference)):
        return row
    return row._replace(files=(origins.file, *row.files), record=found[0], error=found[1])


def _is_of_a_record(difference: Difference | None) -> bool:
    return difference is not None and difference.trait in ("key", "type", "text")
