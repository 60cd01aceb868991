"""SQLite, dbm and LMDB under the portable guard.

A database is several files that must stay side by side, and nothing tells when a connection has
written its last. So even a new one is kept in scratch, where no real run can come to rely on it.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dryfit.guard.imports import when_imported
from dryfit.guard.portable.files import Files
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, replace, wrap

_SQLITE_FILES = ("", "-wal", "-shm", "-journal")
_DBM_FILES = {"_dbm": ("", ".db", ".dir", ".pag"), "_gdbm": ("",)}
_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*"
# Each is what comes before a file's name, the expression for it, and what follows.
_NAMING_A_FILE = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"({_GAP}ATTACH\b{_GAP}(?:DATABASE\b)?)(.+)(\bAS\b.*)",
        rf"({_GAP}VACUUM\b.*?\bINTO\b)(.+?)(;{_GAP}|)$",
    )
]
_MAY_NAME_A_FILE = re.compile("ATTACH|VACUUM", re.IGNORECASE)


def install(files: Files) -> None:
    patches = {"sqlite3.dbapi2": _route_sqlite, "lmdb": _route_lmdb}
    for module, patch in (patches | dict.fromkeys(_DBM_FILES, _route_dbm)).items():
        when_imported(module, files.run.shared, functools.partial(patch, files))


def _place(files: Files, name: Any, suffixes: Sequence[str], *, writing: bool) -> str:
    """Where the database is that consists of `name` with each of the suffixes."""
    path = files.resolve(os.fsdecode(name))
    is_untouched = all(files.locate(path + suffix) == path + suffix for suffix in suffixes)
    if files.is_free(path) or (is_untouched and not writing):
        return path
    is_deleted = files.journal.state(path + suffixes[0]) == "hidden"
    for suffix in suffixes:
        files.start_writing(path + suffix, keep=not is_deleted, private=True)
    return files.copy_of(path)


def _route_dbm(files: Files, module: Any) -> None:
    def open_database(original: Function, name: Any, flags: str = "r", /, *args: Any) -> Any:
        suffixes = _DBM_FILES[module.__name__]
        return original(_place(files, name, suffixes, writing=flags[:1] != "r"), flags, *args)

    wrap(module, "open", open_database)


def _route_lmdb(files: Files, lmdb: Any) -> None:
    path, in_folder = Argument(0, "path"), Argument(2, "subdir")
    read_only, creates = Argument(3, "readonly"), Argument(8, "create")

    def open_database(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        name, writing = os.fsdecode(path.get(args, kwargs)), not read_only.get(args, kwargs)
        suffixes = ("", "-lock")
        if in_folder.get(args, kwargs, True):
            suffixes = (f"{os.sep}data.mdb", f"{os.sep}lock.mdb")
            if writing and creates.get(args, kwargs, True) and not os.path.isdir(name):
                os.mkdir(name)
        place = _place(files, name, suffixes, writing=writing)
        path.set(args, kwargs, place)
        if not files.is_free(place):  # a reader signs the lock file, which is the user's
            Argument(15, "lock").set(args, kwargs, False)
        return original(*args, **kwargs)

    for name in ("open", "Environment"):
        wrap(lmdb, name, open_database)


def _sqlite_place(files: Files, database: Any) -> Any:
    """The name or URI to give SQLite in place of the script's."""
    from urllib.parse import quote, unquote, urlsplit

    name = os.fsdecode(database)
    uri = urlsplit(name) if name.startswith("file:") else None
    path, query = (unquote(uri.path), uri.query) if uri else (name, "")
    if path in ("", ":memory:") or "mode=memory" in query or "vfs=memdb" in query:
        return database
    reads = "immutable=1" in query or ("mode=ro" in query and not _keeps_a_log(path))
    place = _place(files, path, _SQLITE_FILES, writing=not reads)
    return f"file:{quote(place)}?{query}" if uri else place


def _keeps_a_log(path: str) -> bool:
    """Even a reader writes beside a database that is in WAL mode."""
    try:
        with open(path, "rb") as file:
            return file.read(19)[18:] == b"\2"
    except OSError:
        return False


def _routed(statement: Any) -> Any:
    """Pass the file that a statement names through `dryfit_place`, as it may be any expression."""
    for pattern in _NAMING_A_FILE if isinstance(statement, str) else ():
        if found := pattern.match(statement):
            return f"{found[1]} dryfit_place({found[2]}\n) {found[3]}"
    return statement


def _statements(sqlite: Any, script: str) -> Iterator[str]:
    start = 0
    for end in (semicolon.end() for semicolon in re.finditer(";", script)):
        if sqlite.complete_statement(script[start:end]):
            yield script[start:end]
            start = end
    yield script[start:]


def _route_sqlite(files: Files, sqlite: Any) -> None:
    """The script's own subclasses get these as their bases."""

    class Cursor(sqlite.Cursor):  # type: ignore[misc]
        def execute(self, sql: Any, /, *args: Any) -> Any:
            return super().execute(_routed(sql), *args)

        def executescript(self, script: Any, /) -> Any:
            if isinstance(script, str) and _MAY_NAME_A_FILE.search(script):
                script = "".join(map(_routed, _statements(sqlite, script)))
            return super().executescript(script)

    class Connection(sqlite.Connection):  # type: ignore[misc]
        def __init__(self, database: Any, *args: Any, **kwargs: Any) -> None:
            super().__init__(_sqlite_place(files, database), *args, **kwargs)
            self.create_function("dryfit_place", 1, functools.partial(_sqlite_place, files))

        def cursor(self, factory: Any = Cursor) -> Any:
            return super().cursor(factory)

        def execute(self, *args: Any) -> Any:
            return Connection.cursor(self).execute(*args)

        def executemany(self, *args: Any) -> Any:
            return Connection.cursor(self).executemany(*args)

        def executescript(self, *args: Any) -> Any:
            return Connection.cursor(self).executescript(*args)

    def connect(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) <= 5:
            kwargs.setdefault("factory", Connection)
        return original(*args, **kwargs)

    replace(sqlite, "Cursor", Cursor)
    replace(sqlite, "Connection", Connection)
    wrap(sqlite, "connect", connect)
