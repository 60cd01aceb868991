"""Check a program for real, and keep its journals."""

import dataclasses
import json
import os
import sysconfig
import tempfile
from pathlib import Path

import running

import dryfit
from dryfit.evidence import codec
from recording.store import Attempt, Recording, digest

HERE = Path(__file__).parent
# So that a busy machine cuts no run and no search short.
PATIENT = dict.fromkeys(
    ("grace", "brief_search", "stalled_search", "header_search", "variable_search"), 300
)


def record(folder, source, *, env=None, **budget):
    """The real check's result, and its recording."""
    program, kept = digest(folder), folder.with_name(folder.name + ".journals")
    env = {"PYTHONHASHSEED": "0", "TEST_SEEDED": "1", **(env or {})}
    spy = [(HERE / "spy.py").read_text(), kept]
    budget = PATIENT | {name: seconds for name, seconds in budget.items() if seconds is not None}
    result = running.check(folder, source, env=env, main=spy, **budget)
    attempts = json.loads(without_paths(kept.read_text(), folder))
    return result, Recording.of(program, [_compact(**attempt) for attempt in attempts])


def without_paths(text, folder):
    """The program's files become relative to its folder, and all others to their own root."""
    roots = {
        f"{folder}{os.sep}": "",
        str(folder): ".",
        str(Path(dryfit.__file__).parent): "/site-packages/dryfit",
        sysconfig.get_path("purelib"): "/site-packages",
        sysconfig.get_path("stdlib"): "/python",
        tempfile.gettempdir() + os.sep: "/temp/",
        str(Path.home()) + os.sep: "/user/",
    }
    for root, name in roots.items():
        text = text.replace(root, name)
    return text


def _compact(status, notes, journals):
    main = journals.pop("main")
    named = {"main": main} | {str(n): lines for n, lines in enumerate(journals.values(), 1)}
    return Attempt(status, notes, {name: _current(lines) for name, lines in named.items()})


def _current(lines):
    """Each `Progress` replaces all before it."""
    progress = [line for line in lines if line.startswith("Progress\t")]
    return [_own_sources(line) for line in lines if line not in progress] + progress[-1:]


def _own_sources(line):
    """Without the settings that libraries read, such as this machine's list of fonts."""
    if not line.startswith("Sources\t"):
        return line
    sources = codec.decode(line)
    own = {path: text for path, text in sources.files.items() if not path.startswith("/")}
    return codec.encode(dataclasses.replace(sources, files=own))
