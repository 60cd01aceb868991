"""Call a reader so that whatever it raises becomes evidence about that one file."""

from __future__ import annotations

import os
import re
import traceback

from dryfit.evidence.survey import Array, Flaw, Item, Reading
from dryfit.formats import limits, readers
from dryfit.formats.byte_sources import ByteSource, LocalFile
from dryfit.formats.readers import signatures
from dryfit.formats.request import Request, Unread, Unreadable

_PACKAGE = os.path.dirname(readers.__file__)
_SLIPS = (AttributeError, LookupError, NameError, TypeError)
# An empty label file, list or shard is a fair way to say that there is nothing.
_MAY_BE_EMPTY = frozenset("yolo table json_lines json_file voc tfrecord unnamed".split())
_STREAM = re.compile(r"<[\w.]+ (name=|object at)[^>]*>")


def read(module: str, noun: str, source: ByteSource, request: Request) -> Reading:
    if not source.size and module not in _MAY_BE_EMPTY:
        return Item(flaw=Flaw("empty"))
    try:
        return readers.reader(module)(source, request)
    except Exception as error:
        if not isinstance(error, Unread) and (impostor := signatures.impostor(source.head)):
            return Item(flaw=Flaw(f"not {noun} but {impostor}"))
        return item_for(error, noun)


def array_in(path: str, suffix: str) -> Array | None:
    """The array in a local file, read as the format of `suffix`. None if it cannot be loaded."""
    try:
        with open(path, "rb") as file:
            item = read(*readers.FORMATS[suffix], LocalFile(file.fileno()), Request())
    except OSError:
        return None
    return item.array("") if isinstance(item, Item) and not item.gap else None


def item_for(error: Exception, noun: str) -> Item:
    if isinstance(error, Unreadable):
        return Item(flaw=Flaw(str(error)))
    if isinstance(error, Unread):
        return Item(gap=str(error))
    if isinstance(error, MemoryError):
        return Item(gap=f"reading takes more than {limits.in_words(limits.WORKER_BYTES)} of memory")
    said = _STREAM.sub("it", str(error)).strip().partition("\n")[0][:160] or type(error).__name__
    if isinstance(error, (ImportError, NotImplementedError, RecursionError)):
        return Item(gap=f"it cannot be read here: {said}")
    innermost = traceback.extract_tb(error.__traceback__)[-1].filename
    if isinstance(error, _SLIPS) and innermost.startswith(_PACKAGE):
        return Item(gap=f"dryfit failed with {type(error).__name__}: {said}")
    if isinstance(error, EOFError):
        return Item(flaw=Flaw("truncated"))
    return Item(flaw=Flaw(f"cannot be read as {noun}: {said}"))
