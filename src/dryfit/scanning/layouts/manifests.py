"""Files that name other files: COCO, CSV and JSON Lines manifests, and plain lists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dryfit.evidence.survey import Array, Container, Item, Mention, Pairing, Reading, Side
from dryfit.formats.readers import stem_of
from dryfit.formats.roles import DISCARDED, role_of, words_in
from dryfit.scanning.layouts import locating
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.scanning.layouts.locating import Located, Wanted

# With fewer of its files found, a manifest is taken to be about data that lies elsewhere.
_LEAST_FOUND, _LEAST_FOUND_BY_ID = 0.2, 0.8


@dataclass
class Manifests:
    mentions: list[Mention] = field(default_factory=list)
    pairings: list[Pairing] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    named: set[FileGroup] = field(default_factory=set)
    followed: set[str] = field(default_factory=set)  # the manifests whose files were found
    outside: set[str] = field(default_factory=set)


def follow(groups: Sequence[FileGroup]) -> Manifests:
    answer = Manifests()
    holders = {
        path: reading
        for group in groups
        if group.module in ("table", "json_lines", "json_file")
        for path, reading in group.containers.items()
        if reading.columns and DISCARDED.isdisjoint(words_in(stem_of(path)))
    }
    wanted = [each for path, holder in holders.items() for each in _wanted(path, holder)]
    if not wanted:
        return answer
    owners = {path: group for group in groups for path in group.files}
    followed: dict[str, list[tuple[Wanted, Located]]] = {}
    for each, located in zip(wanted, locating.locate(wanted, owners), strict=True):
        answer.outside |= locating.outside(each, located)
        named, found = sum(map(bool, each.column.paths)), sum(map(bool, located.found))
        if found and found >= named * (_LEAST_FOUND if each.has_suffixes else _LEAST_FOUND_BY_ID):
            followed.setdefault(each.manifest, []).append((each, located))
        elif each.has_suffixes or (found and each.column.key not in ("id", "name")):
            answer.gaps.append(
                f"the files that {each.manifest} names, such as {each.sample[0]}: "
                f"{found or 'none'} of {named:,} are under the scanned paths"
            )
    answer.followed, readings = set(followed), _Readings()
    for manifest, columns in followed.items():
        holder = holders[manifest]
        for number, (each, located) in enumerate(columns):
            homes = Counter(owners[path] for path in located.found if path)
            answer.named.update(homes)
            readings.add(list(homes) if each.column.sizes or len(columns) > 1 else [])
            answer.mentions += _mentions(holder, each, located, readings, sized=not number)
            layout = "COCO" if holder.format == "COCO" else f"{holder.format} manifest"
            names = " and ".join(home.name for home, _ in homes.most_common(2))
            answer.layouts.append(
                f"{layout}: {owners[manifest].name} names {names} in `{each.column.key}`"
            )
        answer.pairings += _pairings(columns, owners, readings)
    return answer


class _Readings(dict[str, Reading]):
    """What each file holds, for just the groups that a manifest names."""

    def add(self, groups: Sequence[FileGroup]) -> None:
        for group in groups:
            if group.files[0] not in self:
                self.update(zip(group.files, group.readings, strict=True))

    def image(self, path: str) -> Array | None:
        item = self[path]
        is_image = isinstance(item, Item) and item.arrays and item.arrays[0].kind == "image"
        return item.arrays[0] if is_image and isinstance(item, Item) else None


def _wanted(path: str, holder: Container) -> list[Wanted]:
    """The columns that name files. Ids count as names only if no column has whole paths."""
    columns = [Wanted(path, column) for column in holder.columns if any(column.paths)]
    return [each for each in columns if each.has_suffixes] or columns


def _mentions(
    holder: Container, wanted: Wanted, located: Located, readings: _Readings, *, sized: bool
) -> Iterator[Mention]:
    column = wanted.column
    troubled: dict[int, Mention] = {-1: Mention(wanted.manifest, None, "")}
    for at, (name, path) in enumerate(zip(column.paths, located.found, strict=True)):
        stated = column.sizes[at] if sized and column.sizes else None
        actual = readings.image(path) if path and stated else None
        if actual is None or actual.shape[:2] == stated:
            stated = actual = None
        if name and (path is None or stated or at in located.respelled):
            respelled = at in located.respelled
            troubled[at] = Mention(wanted.manifest, None, name, path, respelled, stated, actual)
    misstated = [at for at, mention in troubled.items() if mention.stated]
    if holder.format != "COCO" and 2 * len(misstated) > len(column.paths):
        for at in misstated:  # they are the sizes of boxes, or of the originals
            del troubled[at]
    unused = set(troubled) - {-1}
    for number, at in enumerate(
        column.places if column.places is not None else range(len(holder.codes))
    ):
        if at in troubled:
            unused.discard(at)
            yield troubled[at]._replace(record=holder.record(number))
    yield from (troubled[at] for at in sorted(unused))  # a COCO image with no annotation


def _pairings(
    columns: list[tuple[Wanted, Located]], owners: dict[str, FileGroup], readings: _Readings
) -> Iterator[Pairing]:
    targets = [found for each, found in columns if role_of(each.column.key) == "label"]
    inputs = [found for each, found in columns if role_of(each.column.key) != "label"]
    for target in targets if inputs else ():
        pairs = [(a, b) for a, b in zip(inputs[0].found, target.found, strict=True) if a and b]
        files = [list(side) for side in zip(*pairs, strict=True)]
        if files:
            left, right = (Side(each, [readings[path] for path in each]) for each in files)
            ours, theirs = (list(dict.fromkeys(owners[path] for path in each)) for each in files)
            yield Pairing(ours, theirs, left, right)
