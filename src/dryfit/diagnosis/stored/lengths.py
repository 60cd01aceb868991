"""Tell where a few lengths differ from the rest for a good reason."""

from __future__ import annotations

import re

from dryfit.diagnosis.stored.axes import Axes
from dryfit.diagnosis.stored.case import StoredColumn, folder_of
from dryfit.diagnosis.stored.outliers import Outlier

_CUT_TO_A_LIMIT = 8  # this many different shorter lengths mean sequences that were cut to a limit


def varies_by_nature(found: list[Outlier], axes: Axes, column: StoredColumn) -> bool:
    lengths = {each.value for each in found}
    first = found[0]
    usual = first.usual
    assert isinstance(usual, int)
    are_shorter = all(isinstance(length, int) and length < usual for length in lengths)
    if are_shorter and axes.rank <= 2 and len(lengths) >= _CUT_TO_A_LIMIT:
        return True
    if usual <= 2 and axes.rank <= 2 and (len(lengths) > 1 or column.is_in_table):
        return True  # mostly one object or label, and sometimes more
    is_last = len(found) == 1 and first.entry.record is None and _is_last_shard(first)
    return are_shorter and is_last


def _is_last_shard(outlier: Outlier) -> bool:
    """The last file of a series of stacks holds what was left over."""

    def order(path: str) -> list[int]:
        return [int(run) for run in re.findall(r"\d+", path.rpartition("/")[2])]

    folder = folder_of(outlier.entry.file)
    series = (path for path in outlier.group.files if folder_of(path) == folder)
    return max(series, key=order) == outlier.entry.file
