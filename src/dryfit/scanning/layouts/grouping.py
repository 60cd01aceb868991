"""Sort files into groups by their folders and names, before any is opened."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from dryfit.evidence.survey import Group, Role
from dryfit.formats.readers import FORMATS, Format, stem_of, suffix_of
from dryfit.formats.roles import (
    ASIDE,
    INSTANCES,
    MASKS,
    NOT_CLASSES,
    OTHER_TARGETS,
    ROLES,
    SPLITS,
    split_in,
    words_in,
)
from dryfit.scanning.layouts.folders import ANY, Pattern, patterns_of
from dryfit.scanning.layouts.names import shared_ends
from dryfit.scanning.listing import Listing

_DIGITS = re.compile(r"[0-9]+")
_LONG_NUMBERS = re.compile(r"[0-9][0-9]+")  # one digit may be part of a suffix
# Not the 1 of a last word such as _t1 or _t1ce, which names a view of the sample.
_SAMPLE_NUMBERS = re.compile(r"(?<![_.-][A-Za-z])[0-9]+|[0-9]+(?![a-z]*\.)|[0-9]{2,}")
_SERIAL = re.compile(r"[0-9a-f]{8,}|[0-9]+")
_BAND = re.compile(r"((?<![^_.-])(?:B|band_?)[0-9]{1,2}A?\.tiff?)$", re.IGNORECASE)
_TAGS = MASKS | OTHER_TARGETS | ASIDE
_TABLES = ("table", "json_lines", "json_file", "parquet", "arrow")
_PICTURES_AND_SOUND = ("image", "audio", "dicom", "unnamed")
_SIDECARS = ("yolo", "voc", "json_file")
_ABOUT_THE_SET = (ROLES | set(SPLITS)) | frozenset(
    "classes class names list metadata meta instances coco dataset data config info notes".split()
)
_PAPERS = "readme license licence copying citation changelog requirements makefile".split()
_TELLING = sorted({*_TAGS, *SPLITS, *_PAPERS, "instance", "panoptic"})
_PAPERWORK = re.compile(
    rf"({'|'.join(_PAPERS)})\b.*"
    r"|.*\.(md|rst|py|ipynb|sh|ya?ml|toml|cfg|ini|names|data|cache|log|html|pdf)",
    re.IGNORECASE,
)
# What `datasets` keeps beside the rows: their description, and the results of `map` and `shuffle`.
_BOOKKEEPING = re.compile(r"(state|dataset_dict|dataset_infos?)\.json|cache-[0-9a-f_of]+\.arrow")
_MOST_TABLES = 200
_FEW_NAMES, _SAMPLED, _LEAST_SHARE, _BLOCK = 16, 400, 0.05, 8192


@dataclass(eq=False)
class FileGroup(Group):
    """A group, with what is needed to read it and to pair it."""

    format: Format | None = None  # None for files that are not read
    pattern: Pattern = Pattern("", ())  # noqa: RUF009
    words: frozenset[str] = frozenset()  # of the innermost name that gives it a role
    role: Role = ""
    is_paperwork: bool = False

    @property
    def module(self) -> str:
        return self.format.module if self.format else ""


class _Name(NamedTuple):
    """What a file's name says."""

    format: Format | None
    tags: tuple[str, ...] = ()
    split: str = ""
    is_paperwork: bool = False


def group_files(listing: Listing) -> list[FileGroup]:
    """Empties the listing as it goes, so that no name is held twice."""
    patterns = patterns_of(listing)
    sorted_out: defaultdict[tuple[Pattern, _Name], list[str]] = defaultdict(list)
    for folder in sorted(listing.folders):
        names = listing.folders.pop(folder)
        said = [
            each
            for at in range(0, len(names), _BLOCK)
            for each in _read_names(names[at : at + _BLOCK])
        ]
        if said.count(said[0]) == len(said):
            sorted_out[patterns[folder], said[0]] += [folder + name for name in names]
        else:
            for name, each in zip(names, said, strict=True):
                sorted_out[patterns[folder], each].append(folder + name)
    _drop_chance_words(sorted_out)
    groups = [
        _group(pattern, said, variant, part)
        for (pattern, said), files in sorted_out.items()
        for variant, part in _variants(files, said)
    ]
    return sorted(groups, key=lambda group: (group.files[0], group.name))


def tables_apart(group: FileGroup) -> list[FileGroup]:
    """Tables in one folder are shards of one set only if their names differ in numbers alone."""
    if group.module not in _TABLES or group.part != "input":
        return [group]
    series: defaultdict[str, list[str]] = defaultdict(list)
    for path in group.files:
        series[_SERIAL.sub("#", path)].append(path)
    if not 1 < len(series) <= _MOST_TABLES:
        return [group]
    return [
        replace(
            group, name=_glob(files), family=f"{group.family} {_without_split(name)}", files=files
        )
        for name, files in series.items()
    ]


def _read_names(names: list[str]) -> Iterator[_Name]:
    """What each name says. Names are first simplified, so that most are found in the cache."""
    joined = "/".join(names)
    plain = _LONG_NUMBERS.sub("0", joined).split("/")
    if 8 * len(set(plain)) > len(names) > _SAMPLED:
        joined = joined.lower()
        telling = re.compile("|".join(["^y", *(word for word in _TELLING if word in joined)]))
        plain = [name if telling.search(name.lower()) else "a" + suffix_of(name) for name in names]
    return map(_read_name, plain)


@lru_cache(maxsize=4096)
def _read_name(name: str) -> _Name:
    format = FORMATS.get(suffix_of(name))
    if _PAPERWORK.fullmatch(name) and (format is None or format.module in ("unnamed", "yolo")):
        return _Name(None, is_paperwork=True)
    if format is None or _BOOKKEEPING.fullmatch(name):
        return _Name(None, is_paperwork=format is not None)
    words = words_in(stem_of(name))
    if format.module == "npy" and words[:1] == ("y",) and SPLITS.keys() >= set(words[1:]):
        words = ("labels", *words[1:])
    tags = tuple(w for w in words if w in _TAGS or w in NOT_CLASSES)
    if not _TAGS.intersection(tags) and not {"instance", "panoptic"}.intersection(tags):
        return _Name(format, (), split_in(stem_of(name)))
    if {"train", "ids"} <= set(words):  # Cityscapes' second set of ids, and no split
        return _Name(format, (*tags, "trainids"))
    return _Name(format, tags, split_in(stem_of(name)))


def _drop_chance_words(sorted_out: dict[tuple[Pattern, _Name], list[str]]) -> None:
    """Ignore a rare telling word: "face mask.jpg" among a thousand photos is not a mask."""
    for (pattern, said), files in list(sorted_out.items()):
        plain = sorted_out.get((pattern, _Name(said.format)))
        is_sample = said.format is not None and said.format.module in _PICTURES_AND_SOUND
        if plain and plain is not files and is_sample and not ASIDE.intersection(said.tags):
            is_rare = len(files) < _LEAST_SHARE * len(plain)
            if is_rare or not said.tags:
                plain += sorted_out.pop((pattern, said))
                plain.sort()


def _template(path: str) -> str:
    name, *band = _BAND.split(path.rpartition("/")[2])
    return _SAMPLE_NUMBERS.sub("#", name) + "".join(band)


def _variants(files: list[str], said: _Name) -> Iterator[tuple[str, list[str]]]:
    """Split off the files that describe the whole set, and split the rest by view."""
    if said.format is None:
        yield "", files
        return
    if said.format.module not in _PICTURES_AND_SOUND:
        apart = _set_apart(files, said.format.module in _SIDECARS)
        yield from apart.items()
        taken = {path for paths in apart.values() for path in paths}
        files = [path for path in files if path not in taken] if taken else files
    views = _views(files, _template, _numbers) or _views(files, suffix_of, _without_suffix)
    yield from (views or ({"": files} if files else {})).items()


def _set_apart(files: list[str], are_sidecars: bool) -> dict[str, list[str]]:
    """The files that are not samples, such as mean.npy, or classes.txt beside the labels."""
    odd: defaultdict[str, list[str]] = defaultdict(list)
    for path in files:
        stem = stem_of(path)
        if not _DIGITS.search(stem) and (
            not are_sidecars or _ABOUT_THE_SET.issuperset(words_in(stem))
        ):
            odd[path.rpartition("/")[2]].append(path)
            if len(odd) > _FEW_NAMES and not are_sidecars:
                return {}
    return odd


def _numbers(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/{_SAMPLE_NUMBERS.findall(_BAND.split(name)[0])}"


def _without_suffix(path: str) -> str:
    return f"{path.rpartition('/')[0]}/{stem_of(path)}"


def _views(
    files: list[str], view_of: Callable[[str], str], sample_of: Callable[[str], str]
) -> dict[str, list[str]] | None:
    """Split files by view, if the same samples come up in more than one."""
    step = 2 * (len(files) // _SAMPLED) + 1
    seen = Counter(map(view_of, files[::step] + files[: _SAMPLED // 8]))
    views = {view for view, count in seen.items() if count >= _LEAST_SHARE * seen.total()}
    if len(views) < 2 or 2 * sum(seen[view] for view in views) < seen.total():
        return None
    parts: defaultdict[str, list[str]] = defaultdict(list)
    for path in files:
        parts[view if (view := view_of(path)) in views else ""].append(path)
    first, *rest = sorted((parts[view] for view in sorted(views)), key=len, reverse=True)
    samples = set(map(sample_of, first))
    shared = (2 * sum(sample_of(path) in samples for path in part) > len(part) for part in rest)
    return parts if len(first) > 1 and any(shared) else None


def _group(pattern: Pattern, said: _Name, variant: str, files: list[str]) -> FileGroup:
    named = pattern.named
    telling = [words_in(variant), *map(words_in, reversed(named))]
    words = set(said.tags or next((each for each in telling if ROLES.intersection(each)), ()))
    if not said.tags and (unlike := INSTANCES.intersection(words_in("".join(pattern.parts[-1:])))):
        words |= unlike
    if not said.tags and ASIDE.intersection(word for part in named for word in words_in(part)):
        words = words & ASIDE or set(ASIDE)
    split = next(filter(None, map(split_in, reversed(named))), said.split)
    folders = [_without_split(part) for part in (pattern.root, *pattern.parts)]
    family = repr((folders, said.format, said.tags, _without_split(variant)))
    return FileGroup(
        _glob(files),
        family,
        split,
        files,
        format=said.format,
        pattern=pattern,
        words=frozenset(words),
        is_paperwork=said.is_paperwork,
    )


def _without_split(name: str) -> str:
    return " ".join(w for w in words_in(name) if w not in SPLITS) if split_in(name) else name


def _glob(files: list[str]) -> str:
    if len(files) == 1:
        return files[0]
    sample = [*files[:: 2 * (len(files) // _SAMPLED) + 1], files[-1]]
    columns = zip(*(path.split("/")[:-1] for path in sample), strict=False)
    folder = "".join(f"{column[0] if len(set(column)) == 1 else ANY}/" for column in columns)
    stems = [stem_of(path) for path in sample]
    start, end = shared_ends(stems)
    suffixes = sorted({path.rpartition("/")[2][len(stem_of(path)) + 1 :] for path in sample} - {""})
    suffix = (
        f".{{{','.join(suffixes)}}}" if len(suffixes) > 1 else "".join(f".{s}" for s in suffixes)
    )
    return folder + (stems[0] if len(set(stems)) == 1 else f"{start}*{end}") + suffix
