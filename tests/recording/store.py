"""The file that holds a recording: JSON, compressed with xz. Read one with `xzcat`."""

import dataclasses
import hashlib
import json
import lzma
import os
import re
from dataclasses import dataclass

from dryfit.evidence import codec

AGAIN = "record it again with `pytest --record`"


@dataclass
class Attempt:
    """One run of the script. A check may need several."""

    status: int | None  # None where dryfit stopped it
    notes: list[str]  # the guard's
    journals: dict[str, list[str]]  # the lines of each process


@dataclass
class Recording:
    program: str  # from `digest`
    fields: dict[str, list[str]]  # of each class in the journals, which hold values by position
    attempts: list[Attempt]

    @classmethod
    def of(cls, program, attempts):
        text = "".join(line for a in attempts for lines in a.journals.values() for line in lines)
        used = set(re.findall(r'\["(\w+)"', text))
        return cls(program, {k: v for k, v in _fields().items() if k in used}, attempts)

    @classmethod
    def load(cls, path):
        stored = json.loads(lzma.decompress(path.read_bytes()))
        attempts = [Attempt(**attempt) for attempt in stored.pop("attempts")]
        return cls(**stored, attempts=attempts)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")  # another worker may be reading the file
        draft.write_bytes(lzma.compress(json.dumps(dataclasses.asdict(self), indent=0).encode()))
        os.replace(draft, path)

    def changed_classes(self):
        """Those whose values would land in the wrong fields. A new last field does no harm."""
        now = _fields()
        return [
            name
            for name, fields in self.fields.items()
            if name not in now or now[name][: len(fields)] != fields
        ]


def _fields():
    return {
        name: [field.name for field in dataclasses.fields(kind)]
        for name, kind in sorted(codec._CLASSES.items())
    }


def digest(folder):
    """Changes with the name or the content of any of a program's files."""
    files = sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc")
    total = hashlib.sha256()
    for path in files:
        content = path.read_bytes().replace(b"\r\n", b"\n")
        total.update(repr((path.relative_to(folder).as_posix(), content)).encode())
    return total.hexdigest()
