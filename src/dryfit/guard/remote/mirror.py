"""Local stand-ins for the remote objects that the script wrote, so that it can read them back."""

from __future__ import annotations

import os

from dryfit.guard import notes
from dryfit.guard.config import RunConfig

_LOCAL_SCHEMES = ("file", "ram", "memory")
_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "abfss": "abfs"}


def _normal(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{_ALIASES.get(scheme, scheme)}://{rest}".rstrip("/")


class Mirror:
    def __init__(self, run: RunConfig) -> None:
        self._shared = run.shared
        self._folder = os.path.join(run.shared, "remote")
        self._allowed = tuple(_normal(url) + "/" for url in run.allowed_urls)

    def holds_back(self, url: str) -> bool:
        scheme, separator, _ = url.partition("://")
        is_remote = bool(separator) and scheme not in _LOCAL_SCHEMES
        return is_remote and not (_normal(url) + "/").startswith(self._allowed)

    def path_of(self, url: str) -> str:
        parts = _normal(url).replace("://", "/", 1).split("/")
        return os.path.join(self._folder, *("%2E%2E" if part == ".." else part for part in parts))

    def url_of(self, path: str) -> str:
        return os.path.relpath(path, self._folder).replace("/", "://", 1)

    def find(self, url: str) -> str | None:
        path = self.path_of(url)
        return path if os.path.isfile(path) else None

    def place_for(self, url: str) -> str:
        """Where to write instead of `url`."""
        self.note(url)
        path = self.path_of(url)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def delete(self, url: str) -> None:
        import shutil

        self.note(url)
        if path := self.find(url):
            os.unlink(path)
        else:
            shutil.rmtree(self.path_of(url), ignore_errors=True)

    def note(self, url: str) -> None:
        notes.add(self._shared, f"Held back a change to {url}.")
