"""Pair targets with inputs by name, in parallel folders or side by side."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dryfit.evidence.survey import Pairing, Reading, Side
from dryfit.formats.readers import stem_of
from dryfit.formats.roles import NOT_CLASSES, ROLES, SPLITS
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.scanning.layouts.names import folded, nearness, shared_ends

Family = Sequence[FileGroup]
Renaming = Callable[[list[str]], list[str]]

_CONVINCING, _ENOUGH, _USUAL = 0.75, 0.5, 0.8
_MOST_TRIED = 6
_FOLDER_OF_ITS_OWN = 3  # so many files with no partner among them are meant to have none
_ROLE_WORDS = re.compile(
    "(?<![a-z])(x|y|{})(?![a-z])|[_. -]".format("|".join(sorted({*ROLES, *NOT_CLASSES, *SPLITS})))
)


def _same(stems: list[str]) -> list[str]:
    return stems


def _without_roles(stems: list[str]) -> list[str]:
    return [_ROLE_WORDS.sub("", stem) for stem in stems]


def _without_shared_ends(stems: list[str]) -> list[str]:
    start, end = shared_ends(stems) if len(stems) > 1 else ("", "")
    return [stem[len(start) : len(stem) - len(end)] for stem in stems]


def _without_channel(stems: list[str]) -> list[str]:
    return [re.sub(r"_000\d$", "", stem) for stem in stems]


def _numbers(stems: list[str]) -> list[str]:
    runs = (re.findall(r"\d+", stem) for stem in _without_shared_ends(stems))
    return [
        " ".join(run.lstrip("0") for run in each) or s for each, s in zip(runs, stems, strict=True)
    ]


def _nothing(stems: list[str]) -> list[str]:
    return [""] * len(stems)


class Way(NamedTuple):
    words: str
    inputs: Renaming
    targets: Renaming
    with_folder: bool = True


_STRICT_WAYS = (
    Way("by name", _same, _same),
    Way("by name, less the part that all share", _without_shared_ends, _without_shared_ends),
)
_WAYS = (
    _STRICT_WAYS[0],
    Way("by name, less the channel number", _without_channel, _same),
    Way("by name, less the word for their part", _without_roles, _without_roles),
    _STRICT_WAYS[1],
    Way("by name, across folders", _same, _same, with_folder=False),
    Way("by the numbers in their names", _numbers, _numbers),
    Way("by folder", _nothing, _nothing),
)


class Match(NamedTuple):
    inputs: Family
    targets: Family
    way: Way


def find(targets: Family, candidates: Sequence[Family], *, loosely: bool) -> list[Match]:
    """Match targets with the nearest inputs. Several match where there are several modalities."""

    def near(inputs: Family) -> int:
        return nearness(inputs[0].files[0], targets[0].files[0])

    scored: list[tuple[float, Match]] = []
    for inputs in sorted(candidates, key=near, reverse=True)[:_MOST_TRIED]:
        if scored and near(inputs) < near(scored[0][1].inputs):
            break
        if best := _best_way(inputs, targets, _WAYS if loosely else _STRICT_WAYS):
            scored.append(best)
    scored.sort(key=lambda each: -each[0])
    return [match for n, (share, match) in enumerate(scored) if not n or share >= _USUAL]


def _best_way(inputs: Family, targets: Family, ways: Sequence[Way]) -> tuple[float, Match] | None:
    best: tuple[float, Match] | None = None
    for way in ways:
        match = Match(inputs, targets, way)
        theirs, ours = _keys(match)
        known = set(theirs)
        is_vague = len(known) * (5 if way.inputs is _without_channel else 2) < len(theirs)
        if is_vague or (way.inputs is _nothing and (len(known) < len(theirs) or len(known) < 3)):
            continue
        share = sum(key in known for key in ours) / len(ours)
        if share >= _ENOUGH and (best is None or share > best[0]):
            best = share, match
        if share >= _CONVINCING:
            break
    return best


def _keys(match: Match) -> tuple[list[str], list[str]]:
    by_split = all(group.split for group in (*match.inputs, *match.targets))

    def keys(family: Family, rename: Renaming) -> Iterator[str]:
        largest = max((group.files for group in family), key=len)
        for group in family:
            # What names share cannot be told from one name, so it borrows another split's.
            files = group.files if len(group.files) > 1 else group.files + largest
            stems = rename([folded(stem_of(path)) for path in files])[: len(group.files)]
            split, last, start = group.split if by_split else "", None, ""
            for path, stem in zip(group.files, stems, strict=True):
                if (folder := path.rpartition("/")[0]) != last:
                    last = folder
                    start = f"{split}/{group.pattern.varying(folder) * match.way.with_folder}/"
                yield start + stem

    return list(keys(match.inputs, match.way.inputs)), list(keys(match.targets, match.way.targets))


def pairing_of(match: Match, needs_target: Callable[[str], bool] | None) -> Pairing:
    """`needs_target` says which inputs must have a target. By default, their neighbours decide."""
    theirs, ours = _keys(match)
    inputs, targets = _side(match.inputs), _side(match.targets)
    first_input, first_target = _first_places(theirs), _first_places(ours)
    left, right = Side([], []), Side([], [])

    def pair(at_input: int, at_target: int) -> None:
        for side, source, at in ((left, inputs, at_input), (right, targets, at_target)):
            side.files.append(source.files[at])
            side.readings.append(source.readings[at])

    for at, key in enumerate(ours):
        if key in first_input:
            pair(first_input[key], at)
    for at, key in enumerate(theirs):
        if key in first_target and first_input[key] != at:
            pair(at, first_target[key])
    has_target = [key in first_target for key in theirs]
    if needs_target is None:
        lone_inputs = list(_lone(match.inputs, has_target, _USUAL))
    else:
        unmatched = (path for path, has in zip(inputs.files, has_target, strict=True) if not has)
        lone_inputs = list(filter(needs_target, unmatched))
    lone_targets = list(_lone(match.targets, [key in first_input for key in ours], _ENOUGH))
    short = (
        _short_of_channels(theirs, ours, targets.files) if len(first_input) < len(theirs) else []
    )
    return Pairing(match.inputs, match.targets, left, right, lone_inputs, lone_targets, short)


def _side(family: Family) -> Side:
    readings: list[Reading] = [each for group in family for each in group.readings]
    return Side([path for group in family for path in group.files], readings)


def _first_places(keys: list[str]) -> dict[str, int]:
    return dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))


def _lone(family: Family, matched: list[bool], least_share: float) -> Iterator[str]:
    """The files that lack a partner, except in a folder where none has one, such as a test set."""
    start = 0
    for group in family:
        own, start = matched[start : start + len(group.files)], start + len(group.files)
        if all(own):
            continue
        folders = [path.rpartition("/")[0] for path in group.files]
        sizes, paired = Counter(folders), {f for f, has in zip(folders, own, strict=True) if has}
        exempt = {f for f, size in sizes.items() if size >= _FOLDER_OF_ITS_OWN} - paired
        counted = sum(size for folder, size in sizes.items() if folder not in exempt)
        is_usual = sum(own) >= least_share * counted
        if is_usual or (any(own) and counted < 5 and sum(matched) >= least_share * len(matched)):
            for path, folder, has in zip(group.files, folders, own, strict=True):
                if not has and folder not in exempt:
                    yield path


def _short_of_channels(theirs: list[str], ours: list[str], files: list[str]) -> list[str]:
    counts = Counter(theirs)
    usual, times = Counter(counts.values()).most_common(1)[0]
    if times < _USUAL * len(counts):
        return []
    return [path for path, key in zip(files, ours, strict=True) if 0 < counts[key] < usual]
