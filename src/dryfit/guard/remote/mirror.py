"""Local stand-ins for the remote objects that the script changed, so that it can read them back."""

from __future__ import annotations

import os

from dryfit.guard import notes
from dryfit.guard.config import RunConfig

LOCAL_SCHEMES = frozenset({"file", "local", "ram", "memory"})
_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "abfss": "abfs", "ssh": "sftp"}
_MARK = ".dryfit-removed"


def _parts(url: str) -> list[str]:
    scheme, _, rest = url.partition("://")
    return [_ALIASES.get(scheme, scheme), *(p for p in rest.split("/") if p not in ("", "."))]


def _place(folder: str, url: str) -> str:
    return os.path.join(folder, *("%2E%2E" if part == ".." else part for part in _parts(url)))


def _make_folder(path: str) -> None:
    """A store may hold an empty object that only marks a folder. It gives way."""
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        if os.path.isfile(path) and not os.path.getsize(path):
            os.unlink(path)
        os.makedirs(path, exist_ok=True)


def _is_remote(url: str) -> bool:
    return "://" in url and _parts(url)[0] not in LOCAL_SCHEMES


class Mirror:
    """It lies on disk, so that every process of the run sees the same."""

    def __init__(self, run: RunConfig) -> None:
        self.shared = run.shared
        self._written = os.path.join(run.shared, "remote")
        self._removed = os.path.join(run.shared, "remote-removed")
        self._allowed = [_parts(url) for url in run.allowed_urls]

    def holds_back(self, url: str) -> bool:
        parts = _parts(url)
        is_allowed = ".." not in parts and any(parts[: len(p)] == p for p in self._allowed)
        return _is_remote(url) and not is_allowed

    def lets_through(self, *urls: str) -> bool:
        """Whether a change to `urls` may really be made. If so, the report will name them."""
        if not urls or any(map(self.holds_back, urls)):
            return False
        for url in filter(_is_remote, urls):
            notes.really_wrote(self.shared, url)
        return True

    def path_of(self, url: str) -> str:
        return _place(self._written, url)

    def url_of(self, path: str) -> str:
        return os.path.relpath(path, self._written).replace(os.sep, "/").replace("/", "://", 1)

    def find(self, url: str) -> str | None:
        path = self.path_of(url)
        return path if os.path.isfile(path) else None

    def place_for(self, url: str) -> str:
        """Where to write instead of `url`."""
        self.note(url)
        path = self.path_of(url)
        _make_folder(os.path.dirname(path))
        return path

    def make_folder(self, url: str) -> None:
        _make_folder(self.path_of(url))

    def delete(self, url: str) -> None:
        """Remove a file, or a folder with all that is in it."""
        import shutil

        self.note(url)
        if path := self.find(url):
            os.unlink(path)
        else:
            shutil.rmtree(self.path_of(url), ignore_errors=True)
        os.makedirs(os.path.join(_place(self._removed, url), _MARK), exist_ok=True)

    def hides(self, url: str) -> bool:
        """Whether the script has removed what the server has at `url`."""
        folder = _place(self._removed, url)
        while folder != self._removed:
            if os.path.exists(os.path.join(folder, _MARK)):
                return True
            folder = os.path.dirname(folder)
        return False

    def differs_at(self, url: str) -> bool:
        """Whether the script has changed anything at `url` or beneath it."""
        places = (self.path_of(url), _place(self._removed, url))
        return any(map(os.path.exists, places)) or self.hides(url)

    def note(self, url: str) -> None:
        notes.add(self.shared, f"Held back a change to {url}.")
