"""Tell what a file is by its first bytes."""

from __future__ import annotations

import re

_MODULES = {
    "image": rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*",
    "audio": rb"RIFF....WAVE|fLaC|OggS",
    "npy": rb"\x93NUMPY",
}
_READABLE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), magic) for name, magic in _MODULES.items()), re.DOTALL
)
_IMPOSTORS = {
    "a web page": re.compile(rb"\s*(<!doctype html|<html|<head)", re.IGNORECASE),
    "a Git LFS pointer; run `git lfs pull`": re.compile(rb"version https://git-lfs"),
    "a server's error message": re.compile(rb"\s*(<\?xml[^>]*>\s*)?<Error>"),
}


def module_for(head: bytes) -> str | None:
    """The reader for bytes that came with no name."""
    match = _READABLE.match(head)
    return match.lastgroup if match else None


def impostor(head: bytes) -> str | None:
    """What a failed download left in a file's place."""
    return next((name for name, pattern in _IMPOSTORS.items() if pattern.match(head)), None)
