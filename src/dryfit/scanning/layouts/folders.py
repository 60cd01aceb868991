"""Tell folders with a role, such as masks/, from those that are one of many, such as classes."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from dryfit.formats.readers import stem_of, suffix_of
from dryfit.formats.roles import ROLES, SPLITS, VIEWS, split_in, words_in
from dryfit.scanning.listing import Listing

ANY = "*"
_MANY_SIBLINGS, _MOST_BESIDE = 12, 64
_DIGITS = re.compile(r"\d+")
_SAMPLED = 200


class Pattern(NamedTuple):
    """The folders under a root, with * for each that is one of many."""

    root: str
    parts: tuple[str, ...]

    @property
    def named(self) -> list[str]:
        """The folders whose names may say something, outermost first."""
        top = os.path.basename(
            (self.root if "://" in self.root else os.path.abspath(self.root)).rstrip("/")
        )
        is_telling = all(word in ROLES or word in SPLITS for word in words_in(top))
        return [top] * is_telling + [part for part in self.parts if part != ANY]

    def varying(self, folder: str) -> str:
        """The names that stand for the pattern's stars in one of its folders."""
        parts = folder[len(self.root) :].split("/")
        return "/".join(part for part, own in zip(parts, self.parts, strict=False) if own == ANY)


def patterns_of(listing: Listing) -> dict[str, Pattern]:
    children: defaultdict[str, set[str]] = defaultdict(set)
    for folder in listing.folders:
        while folder:
            parent, slash, name = folder[:-1].rpartition("/")
            folder, is_known = parent + slash, name in children[parent + slash]
            if is_known:
                break
            children[folder].add(name)
    patterns: dict[str, Pattern] = {}
    for root in sorted(set(listing.roots), key=len):
        pending = [] if root in patterns else [(root, Pattern(root, ()))]
        while pending:
            folder, pattern = pending.pop()
            patterns[folder] = pattern
            names = children.get(folder, set())
            apart = set(filter(_stands_apart, names)) if len(names) < _MOST_BESIDE else set()
            own = apart | _named(folder, names - apart, pattern, children, listing.folders)
            shared = Pattern(root, (*pattern.parts, ANY))
            for name in names:
                inner = Pattern(root, (*pattern.parts, name)) if name in own else shared
                pending.append((f"{folder}{name}/", inner))
    return patterns


def _stands_apart(name: str) -> bool:
    """Whether a folder is no class though it lies among them, as _background_noise_ or thermal."""
    return (name[0] == "_" and name[1:2].isalpha()) or name.lower() in VIEWS


def _named(
    parent: str,
    names: set[str],
    above: Pattern,
    children: Mapping[str, set[str]],
    files: Mapping[str, list[str]],
) -> set[str]:
    """The subfolders that appear in a pattern by name, and not as a star."""
    if not names:
        return names
    templates = Counter(_DIGITS.sub("#", name) for name in names)
    numbered = {name for name in names if templates[_DIGITS.sub("#", name)] > 2}
    splits = {name for name in names - numbered if split_in(name)}
    roles = {name for name in names - numbered if ROLES.intersection(words_in(name))}
    leaves = {name for name in names if not children.get(f"{parent}{name}/")}
    others = names - splits - roles
    if len(others & leaves) > 4 or (
        len(others & leaves) > 1 and len(splits) == 1 and not roles and splits <= leaves
    ):
        # Among classes, "train" is a vehicle and "mask" is worn. A nested folder is none of them.
        pure = {name for name in roles if ROLES.issuperset(words_in(name))}
        return (splits | roles) - leaves | (pure if len(pure) > 1 else set())
    is_inside = any(split_in(part) or ROLES.intersection(words_in(part)) for part in above.parts)
    if len(others) > _MANY_SIBLINGS:
        return splits | roles
    if splits or roles or _are_parallel([files.get(f"{parent}{name}/", []) for name in names]):
        return names - numbered
    return set() if is_inside else names - numbered - (leaves if len(names) > 1 else set())


def _are_parallel(folders: list[list[str]]) -> bool:
    """Whether the folders hold the same names with other suffixes, and so are not classes."""
    if not 2 <= len(folders) <= 4 or not all(folders):
        return False
    samples = [names[:_SAMPLED] for names in folders]
    suffixes = {Counter(map(suffix_of, names)).most_common(1)[0][0] for names in samples}
    first, *rest = (set(map(stem_of, names)) for names in samples)
    return len(suffixes) > 1 and any(5 * len(first & stems) >= 4 * len(first) for stems in rest)
