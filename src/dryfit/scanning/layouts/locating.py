"""Find the files that a manifest names, whichever folder its paths start from."""

from __future__ import annotations

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dryfit.evidence.survey import PathColumn
from dryfit.formats.byte_sources import is_url
from dryfit.formats.readers import stem_of
from dryfit.formats.readers.rows import is_path
from dryfit.formats.roles import role_of, split_in
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.scanning.layouts.names import folded, nearness, shared_start
from dryfit.scanning.listing import shown

_SAMPLED, _MOST_NAMESAKES = 100, 1000
_LISTS = ("table", "json_lines")


class Wanted(NamedTuple):
    manifest: str
    column: PathColumn

    @property
    def sample(self) -> list[str]:
        paths = self.column.paths
        return [_clean(path) for path in paths[:: len(paths) // _SAMPLED + 1] if path]

    @property
    def has_suffixes(self) -> bool:
        sample = self.sample
        return 2 * sum(map(is_path, sample)) > len(sample)


class Start(NamedTuple):
    """Turn a name into a path: drop some leading folders, then add a folder and a suffix."""

    dropped: int
    folder: str
    suffix: str

    def tail(self, name: str) -> str:
        return name.split("/", self.dropped)[-1]


class Located(NamedTuple):
    found: list[str | None]  # for each of the column's paths
    respelled: set[int]


def locate(wanted: Sequence[Wanted], owners: Mapping[str, FileGroup]) -> list[Located]:
    """Two passes over the files serve all the manifests, so that time stays linear."""
    namesakes = _namesakes((name for each in wanted for name in each.sample), owners)
    starts = [_start(each, namesakes, owners) for each in wanted]
    located = _at_their_starts(wanted, starts, owners)
    unfound = (
        _clean(name)
        for each, start, answer in zip(wanted, starts, located, strict=True)
        for name, path in zip(each.column.paths, answer.found, strict=True)
        if start and name and not path
    )
    others = _namesakes(unfound, owners)
    for each, start, answer in zip(wanted, starts, located, strict=True):
        if start is not None and others:
            _look_further(each, start, answer, others, owners, _are_unique(each, namesakes, owners))
    return located


def _at_their_starts(
    wanted: Sequence[Wanted], starts: Sequence[Start | None], owners: Mapping[str, FileGroup]
) -> list[Located]:
    listed = dict(zip(owners, owners, strict=True))  # so that no path is held twice

    def find(name: str, start: Start | None) -> str | None:
        return listed.get(start.folder + start.tail(_clean(name)) + start.suffix) if start else None

    return [
        Located([find(name, start) for name in each.column.paths], set())
        for each, start in zip(wanted, starts, strict=True)
    ]


def outside(wanted: Wanted, located: Located) -> set[str]:
    """Local files that a manifest names and that lie beyond the scanned paths."""
    if is_url(wanted.manifest) or not wanted.has_suffixes:
        return set()
    here = os.path.dirname(os.path.abspath(wanted.manifest))
    folders = [here, os.path.dirname(here), os.getcwd(), os.path.join(here, "images")]
    pairs = zip(wanted.column.paths, located.found, strict=True)
    names = [_clean(name) for name, path in pairs if name and not path]
    sample = names[:: len(names) // _SAMPLED + 1]
    for folder in folders:
        if any(os.path.isfile(os.path.join(folder, name)) for name in sample):
            paths = (os.path.join(folder, name) for name in names)
            return {shown(path) for path in paths if os.path.isfile(path)}
    return set()


def _clean(name: str) -> str:
    name = name.replace("\\", "/")
    return posixpath.normpath(name) if "./" in name or "//" in name else name


def _stem(name: str) -> str:
    return folded(stem_of(name) if is_path(name) else name.rpartition("/")[2])


def _namesakes(names: Iterable[str], owners: Mapping[str, FileGroup]) -> dict[str, list[str]]:
    stems = set(map(_stem, names))
    found: defaultdict[str, list[str]] = defaultdict(list)
    for path in owners if stems else ():
        if (stem := folded(stem_of(path))) in stems and len(found[stem]) < _MOST_NAMESAKES:
            found[stem].append(path)
    return found


def _start_for(name: str, path: str) -> Start | None:
    suffix = "" if is_path(name) else path.rpartition("/")[2][len(stem_of(path)) :]
    ours, theirs = folded(name + suffix).split("/"), path.split("/")
    shared = shared_start([ours[::-1], [folded(part) for part in theirs[::-1]]])
    if not shared:
        return None
    return Start(len(ours) - shared, "".join(f"{part}/" for part in theirs[:-shared]), suffix)


def _start(
    wanted: Wanted, namesakes: Mapping[str, list[str]], owners: Mapping[str, FileGroup]
) -> Start | None:
    """The start that explains most of the names, and among near equals the likeliest."""
    votes: Counter[Start] = Counter()
    groups: dict[Start, FileGroup] = {}
    for name in wanted.sample:
        paths = (p for p in namesakes.get(_stem(name), ()) if p != wanted.manifest)
        starts = {start: owners[path] for path in paths if (start := _start_for(name, path))}
        if not is_path(name):  # an id stands for a sample, not for a list or a note
            starts = {
                s: g for s, g in starts.items() if g.module not in _LISTS and not g.is_paperwork
            }
        fewest = min((start.dropped for start in starts), default=0)
        votes.update(start for start in starts if start.dropped == fewest)
        groups.update(starts)
    split = split_in(stem_of(wanted.manifest)) or owners[wanted.manifest].split
    wants_input = role_of(wanted.column.key) != "label"

    def likelihood(start: Start) -> tuple[object, ...]:
        group = groups[start]
        near = nearness(start.folder, wanted.manifest)
        fits = (group.part == "input") == wants_input
        return fits, group.split == split, not group.split, near, votes[start], start

    most = max(votes.values(), default=0)
    return max((start for start in votes if 2 * votes[start] >= most), key=likelihood, default=None)


def _are_unique(
    wanted: Wanted, namesakes: Mapping[str, list[str]], owners: Mapping[str, FileGroup]
) -> bool:
    """Whether a name alone identifies a file. It does not where each folder counts from 0."""
    sample = wanted.sample
    families = ([owners[p].family for p in namesakes.get(_stem(name), ())] for name in sample)
    return 5 * sum(len(set(each)) < len(each) for each in families) < len(sample)


def _look_further(
    wanted: Wanted,
    start: Start,
    located: Located,
    namesakes: Mapping[str, list[str]],
    owners: Mapping[str, FileGroup],
    are_unique: bool,
) -> None:
    """Find the files that are spelled otherwise, or lie in another folder of the same kind."""
    families = {owners[path].family for path in located.found if path}
    found = sum(map(bool, located.found))
    is_spread = 2 * found < sum(map(bool, wanted.column.paths))
    for at, name in enumerate(map(_clean, wanted.column.paths)):
        options = []
        for path in namesakes.get(_stem(name), ()) if name and not located.found[at] else ():
            other, is_kin = _start_for(name, path), owners[path].family in families
            if other is None or other.dropped > start.dropped:
                continue
            is_near = other.folder == start.folder or is_spread or (are_unique and is_kin)
            if is_near and (is_kin or is_path(name) or not families):
                options.append((other.folder != start.folder, not is_kin, path, other))
        if options:
            *_, path, other = min(options)
            located.found[at] = path
            if path != other.folder + other.tail(name) + other.suffix:
                located.respelled.add(at)
