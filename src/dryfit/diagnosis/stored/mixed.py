"""ragged-batch, in stored data: channels that are too mixed for any to be the odd ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, folder_of, norm, sample, tally
from dryfit.diagnosis.stored.odd import CHANNELS, SOUND_CHANNELS, channels_of
from dryfit.diagnosis.stored.outliers import tally_by_folder
from dryfit.evidence.survey import Array

_LEAST_SAMPLES = 10


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for column in case.columns:
        if column.kind in ("image", "audio") and column.groups[0].part == "input":
            counts = tally(column.variants, _channels)
            if counts.total() >= _LEAST_SAMPLES and norm(counts) is None:
                yield from _in_column(column, counts.most_common(1)[0][0], case)


def _channels(array: Array) -> int | None:
    return array.shape[-1] if array.kind in ("image", "audio") else None


def _in_column(column: StoredColumn, commonest: int, case: ScanCase) -> Iterator[Diagnosis]:
    """Folders that are no classes may hold other data, so only those that are mixed count."""
    arrays = {i: a for g in column.groups for i in g.counts if (a := i.array(column.key))}
    by_folder = tally_by_folder(column.groups, {i: _channels(a) for i, a in arrays.items()})
    by_group: dict[object, Counter[Hashable]] = {}
    for (group, _), counts in by_folder.items():
        by_group.setdefault(group, Counter()).update(counts)
    mixed = {
        (group, folder)
        for (group, folder), counts in by_folder.items()
        if norm(by_group[group] if group.class_folders else counts) is None
    }
    if sum(by_folder[each].total() for each in mixed) <= (1 - ODD_SHARE) * column.counts.total():
        return
    where = column.where(lambda array: _channels(array) not in (None, commonest))
    found = case.unnamed(e for group, e, _ in where if (group, folder_of(e.file)) in mixed)
    if found:
        aspect = CHANNELS if column.kind == "image" else SOUND_CHANNELS
        shares = tally(column.variants, lambda a: channels_of(a) if _channels(a) else None)
        yield Diagnosis(
            f"{column.name} mixes {words.listed([f'{n:,} {m}' for m, n in shares.most_common()])} "
            "samples, so that most batches cannot be stacked",
            aspect.help,
            samples=[sample(e, channels_of(arrays[e.item]), arrays[e.item].member) for e in found],
            notes=[aspect.loaders],
            alternatives=("odd-sample",),
            severity="warning",
        )
