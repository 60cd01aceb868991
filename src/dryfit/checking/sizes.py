"""Read a size such as `24GB`."""

from __future__ import annotations

import re

from dryfit.errors import UsageError

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{1,18})?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE | re.ASCII)


def bytes_in(size: str | int) -> int:
    """`GB` is 1000 ** 3 and `GiB` is 1024 ** 3."""
    found = _SIZE.fullmatch(str(size).strip())
    power = " kmgt".index((found[2] or " ").lower()) if found else 0
    count = round(float(found[1]) * (1024 if found[3] else 1000) ** power) if found else 0
    # A small bare number was surely meant as gigabytes.
    if count < (1 if power else 1024):
        raise UsageError(f"the device's memory must be a size such as 24GB, not {size!r}")
    return count
