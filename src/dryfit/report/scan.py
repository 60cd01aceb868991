"""A scan's report as a person reads it: the data first, then the faults."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.text import Text

from dryfit.evidence.survey import RAGGED
from dryfit.findings import Report
from dryfit.report import terminal
from dryfit.report.overview import GroupView, KeyView, Overview
from dryfit.report.text import printable
from dryfit.wording import counted, size_text

_MOST_LAYOUTS, _MOST_GROUPS, _MOST_KEYS, _MOST_LISTED = 10, 24, 12, 6
_NO_LAYOUT = "no pairs of files; each file or record is one sample"


def show_scan(report: Report, overview: Overview, stream: TextIO) -> None:
    terminal.show(lambda width: _lines(report, overview, width), stream)


def _lines(report: Report, overview: Overview, width: int) -> Iterator[Text]:
    if overview.groups:
        yield from _overview(overview, width)
        yield Text()
    for finding in report.findings:
        yield from terminal.finding_lines(finding, {}, width, "`--list` or `--report out.json`")
        yield Text()
    files = sum(group.files for group in overview.groups)
    work = f"Read {counted(report.coverage.samples, 'sample')} from {counted(files, 'file')}."
    yield from terminal.verdict_lines(report, f"{work} No file was changed.", width)


def _overview(overview: Overview, width: int) -> Iterator[Text]:
    for layout in overview.layouts[:_MOST_LAYOUTS] or [_NO_LAYOUT]:
        yield from terminal.wrapped("layout: ", "bold", layout, width)
    yield from _more(len(overview.layouts) - _MOST_LAYOUTS, "layout", "")
    largest = sorted(overview.groups, key=lambda group: -(group.records or group.files))
    shown = set(map(id, largest[:_MOST_GROUPS]))
    for group in overview.groups:
        if id(group) in shown:
            yield from _group(group, width)
    yield from _more(len(overview.groups) - _MOST_GROUPS, "group", "")


def _group(group: GroupView, width: int) -> Iterator[Text]:
    facts = [counted(group.files, "file"), *group.formats[:_MOST_LISTED]]
    if group.records is not None:
        facts.insert(1, counted(group.records, "record"))
    if group.unread:
        facts.append(f"{group.unread:,} not read")
    yield Text.assemble((printable(group.name), "bold"), f"  {', '.join(facts)}")
    keys, total = group.keys[:_MOST_KEYS], (group.records or group.files) - group.unread
    room = min(max((len(printable(key.name)) for key in keys), default=0), 28)
    for key in keys:
        label = f"  {printable(key.name):{room}}  " if room else "  "
        yield from terminal.wrapped(label, "cyan", _key(key, total), width)
    yield from _more(len(group.keys) - _MOST_KEYS, "key", "  ")


def _more(count: int, noun: str, indent: str) -> Iterator[Text]:
    if count > 0:
        yield Text(f"{indent}and {counted(count, f'more {noun}')}", "dim")


def _key(key: KeyView, total: int) -> str:
    facts = [
        " ".join(filter(None, (_shapes(key), _shares(key.dtypes.most_common())))),
        _shares(key.modes),
        f"{key.turned:,} turned by EXIF" if key.turned else "",
        f"ids {_runs(key.ids)}" if key.ids else "",
        _names(key.class_names, "name"),
        _names(key.roles, "role"),
        f"up to {counted(key.longest, 'character')}" if key.longest else "",
        f"in {key.count:,} of them" if key.count < total else "",
    ]
    return "; ".join(filter(None, facts))


def _shapes(key: KeyView) -> str:
    """A few shapes are listed with their counts. Of many, each axis gives its range."""
    counts = key.shapes
    if set(counts) == {()}:
        return ""
    if len(counts) <= 3:
        return _shares([(_ranges([shape]), count) for shape, count in counts.most_common()])
    ranks: dict[int, list[tuple[int, ...]]] = {}
    for shape in counts:
        ranks.setdefault(len(shape), []).append(shape)
    return _shares([(_ranges(each), sum(counts[s] for s in each)) for each in ranks.values()])


def _ranges(shapes: Sequence[tuple[int, ...]]) -> str:
    axes = [set(sizes) for sizes in zip(*shapes, strict=True)]
    sizes = [sorted(axis - {RAGGED}) or [RAGGED] for axis in axes]
    return f"[{', '.join(f'{a[0]}..{a[-1]}' if len(a) > 1 else size_text(a[0]) for a in sizes)}]"


def _shares(counts: Sequence[tuple[str, int]]) -> str:
    if len(counts) == 1:
        return counts[0][0]
    return ", ".join(f"{name} ({count:,})" for name, count in counts[:_MOST_LISTED])


def _runs(ids: Sequence[int]) -> str:
    runs = [
        [each for _, each in run]
        for _, run in itertools.groupby(enumerate(ids), lambda pair: pair[1] - pair[0])
    ]
    if len(runs) > 2 * _MOST_LISTED or len(ids) > 1000:
        return f"from {ids[0]} to {ids[-1]}"
    return ", ".join(f"{r[0]}..{r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs)


def _names(names: Sequence[str], noun: str) -> str:
    more = ", ..." * (len(names) > _MOST_LISTED)
    return f"{counted(len(names), noun)}: {', '.join(names[:_MOST_LISTED])}{more}" * bool(names)
