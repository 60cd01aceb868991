"""Find the files under the given paths, without opening any."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field

from dryfit.errors import UsageError
from dryfit.evidence.survey import Flaw, Item
from dryfit.formats.byte_sources import is_url
from dryfit.system import paths

_LITTER = frozenset(
    "__MACOSX __pycache__ node_modules site-packages $RECYCLE.BIN @eaDir lost+found "
    "Thumbs.db desktop.ini".split()
)


@dataclass
class Listing:
    """Paths are as a report shows them. A folder ends in a slash, or is "" for the current one."""

    roots: list[str] = field(default_factory=list)
    folders: dict[str, list[str]] = field(default_factory=dict)
    unopenable: dict[str, Item] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)

    def add_file(self, path: str) -> None:
        folder, slash, name = path.rpartition("/")
        if folder + slash not in self.folders:
            self.roots.append(folder + slash)
        self.folders.setdefault(folder + slash, []).append(name)


def list_files(given: Sequence[str]) -> Listing:
    listing = Listing()
    for path in given:
        (_add_remote if is_url(path) else _add_local)(listing, path)
    for folder, names in listing.folders.items():
        listing.folders[folder] = sorted(set(names) if len(given) > 1 else names)
    return listing


def shown(path: str) -> str:
    """Relative to the current folder where it lies under it."""
    whole = os.path.abspath(path)
    if ".." in path.split("/") and os.path.realpath(whole) != os.path.realpath(path):
        whole = os.path.realpath(path)  # the way up leads through a link
    is_here = os.path.normcase(whole) == os.path.normcase(os.getcwd())
    return "" if is_here else paths.shown(whole, os.getcwd())


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def _add_local(listing: Listing, path: str) -> None:
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise UsageError(f"cannot scan {path}: {reason.lower()}") from None
    if stat.S_ISDIR(mode):
        root = paths.slashed(os.path.join(shown(path), ""))
        listing.roots.append(root)
        _walk(listing, root)
    else:
        listing.add_file(shown(path))
        if not stat.S_ISREG(mode):
            listing.unopenable[shown(path)] = _why_unopenable(path)


def _walk(listing: Listing, root: str) -> None:
    pending, followed = [root], set[tuple[int, int]]()
    while pending:
        folder, names = pending.pop(), []
        try:
            with os.scandir(folder or ".") as entries:
                for entry in entries:
                    name = entry.name
                    if name[0] == "." or name in _LITTER:
                        continue
                    try:
                        if entry.is_file():
                            names.append(name)
                            continue
                        if entry.is_dir():
                            if not entry.is_symlink() or _is_new_link(entry, followed):
                                pending.append(f"{folder}{name}/")
                            continue
                    except OSError:
                        pass
                    names.append(name)
                    listing.unopenable[folder + name] = _why_unopenable(folder + name)
        except OSError as error:
            listing.gaps.append(f"the folder {folder or '.'}: {str(error.strerror).lower()}")
        if names:
            listing.folders.setdefault(folder, []).extend(names)


def _is_new_link(entry: os.DirEntry[str], followed: set[tuple[int, int]]) -> bool:
    """Each link is followed once, and none that leads back to a folder above it."""
    link = os.lstat(entry.path)
    target = os.path.join(os.path.realpath(entry.path), "")
    above = entry.path
    while above != (above := os.path.dirname(above)):
        if os.path.join(os.path.realpath(above or "."), "").startswith(target):
            return False
    known = len(followed)
    followed.add((link.st_dev, link.st_ino))
    return len(followed) > known


def _why_unopenable(path: str) -> Item:
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        reasons = {errno.ELOOP: "a loop of symbolic links", errno.ENOENT: "a link to nothing"}
        return Item(flaw=Flaw(reasons.get(error.errno or 0) or str(error.strerror).lower()))
    return Item(flaw=Flaw(f"not a file but {'a FIFO' if stat.S_ISFIFO(mode) else 'a device'}"))


def _add_remote(listing: Listing, url: str) -> None:
    if url.startswith("file://"):
        return _add_local(listing, url.removeprefix("file://"))
    if "::" in url:
        raise UsageError(f"cannot scan {url}: chained URLs are not supported")
    from fsspec.core import url_to_fs

    try:
        store, top = url_to_fs(url)
        store.invalidate_cache()
        is_file = store.info(top)["type"] == "file"
        found = [] if is_file else store.find(top)
    except FileNotFoundError:
        raise UsageError(f"cannot scan {url}: no such file or folder") from None
    except Exception as error:  # each store has errors of its own
        is_s3 = isinstance(error, ImportError) and url.startswith("s3")
        advice = "; run `pip install 'dryfit[s3]'`" if is_s3 else ""
        raise UsageError(f"cannot scan {url}: {error}{advice}") from None
    if is_file:
        return listing.add_file(url)
    root = url.rstrip("/") + "/"
    listing.roots.append(root)
    for path in found:
        parts = path.removeprefix(top).lstrip("/").split("/")
        if parts[-1] and not any(map(_is_litter, parts)):
            folder = root + "".join(f"{part}/" for part in parts[:-1])
            listing.folders.setdefault(folder, []).append(parts[-1])
    return None
