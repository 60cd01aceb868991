"""Read the frames of a traceback, in any of the layouts that Python and its shells print."""

from __future__ import annotations

import re

from dryfit.evidence.log import Frame, Owner

_LINE = r"(?P<line>\d{1,6})"
_FUNCTION = r"(?P<function>[\w<>.]{0,120})"
_FILE = r"(?<![^\s\"])(?P<file>[^\s\"]{1,300}\.(?:py|pyx))"
_CELL = r"(?P<file><(?:ipython-input|command)-[\w-]{1,60}>)"
# Nothing here needs a line break, since pasting loses them.
_LAYOUTS = {
    "File ": rf'File ["“](?P<file>[^"”\n]{{0,400}})["”], line {_LINE}(?:, in ?{_FUNCTION})?',
    ", in ": rf"(?:File )?{_FILE}:{_LINE}, in {_FUNCTION}",  # IPython 8
    "Cell In": rf"(?P<file>Cell In ?\[\d{{1,6}}\]), line {_LINE}(?:, in {_FUNCTION})?",
    "Input In": rf"(?P<file>Input In \[\d{{1,6}}\]), in {_FUNCTION}",
    ".py in ": rf"{_FILE} in {_FUNCTION}",  # IPython 7 and before
    "> in ": rf"{_CELL} in {_FUNCTION}",
    ">:": rf"{_CELL}:{_LINE} (?:in )?{_FUNCTION}",
    ".py:": rf"{_FILE}:{_LINE}(?::? in| (?=[\w<>]{{1,120}}(?:  \*{{1,2}})?\n)) ?{_FUNCTION}",
}
_ARROW = re.compile(r"(?:-> |❱ {1,9})(\d{1,6}) ([^\n]*)")
_CODE_ENDS = re.compile(r"\n|\s[\^~]{2,}|\s[\w.]{0,120}(?:Error|Exception)\b[:( ]| {3,}\d{1,7} ")
_LONGEST_CODE = 240
_INSTALLED = re.compile(r"(?:site|dist)-packages/(?:[^/]*\.egg/)?([^/.]*)")
_FRAMEWORKS = frozenset(
    "torch torchvision tensorflow tensorflow_core tensorflow_estimator keras tf_keras jax jaxlib "
    "flax optax numpy PIL einops IPython ipykernel ipykernel_launcher tornado traitlets click six "
    "absl _pytest pluggy".split()
)
_MACHINERY = re.compile(
    r"/[Ll]ib(?:64)?/python[\d.]*/|/Lib/|^<frozen|^<__array|__autograph_generated|\.pyx$"
    r"|/tmp\w{8}\.py$|tensorflow(?:_core)?/python/|/torch/(?:nn|utils|_\w*|autograd)/"
    r"|/keras/(?:src|engine|backend|layers|utils)/|/jax/_src/|/numpy/_?core/"
)


def frames_in(text: str) -> list[Frame]:
    found = [
        match
        for mark, layout in _LAYOUTS.items()
        if mark in text
        for match in re.finditer(layout, text)
    ]
    found.sort(key=lambda match: match.start())
    ends = [match.start() for match in found[1:]] + [len(text)]
    frames = (
        _frame(match, text[match.end() : end]) for match, end in zip(found, ends, strict=False)
    )
    return [frame for frame in frames if frame is not None]


def _frame(match: re.Match[str], below: str) -> Frame | None:
    file, line = match["file"], match.groupdict().get("line")
    if arrow := _ARROW.search(below):
        line, code = line or arrow[1], arrow[2]
    else:
        code = _code(below)
    if line is None:
        return None
    code = _CODE_ENDS.split(code.strip()[: 2 * _LONGEST_CODE], maxsplit=1)[0]
    function = (match["function"] or "").rpartition(".")[2]
    return Frame(file, int(line), function, code.strip()[:_LONGEST_CODE], owner_of(file))


def _code(below: str) -> str:
    """The source under a frame is indented; where line breaks were lost, it simply follows."""
    rest, _, following = below.partition("\n")
    if rest.strip(" *"):
        return rest
    following = following.lstrip("\n")
    return following.partition("\n")[0] if following.startswith(("  ", "\t")) else ""


def owner_of(file: str) -> Owner:
    path = file.replace("\\", "/")
    if installed := _INSTALLED.search(path):
        return "framework" if installed[1] in _FRAMEWORKS else "library"
    return "framework" if _MACHINERY.search(path) or is_command(path) else "user"


def is_command(file: str) -> bool:
    """Whether it is the script that pip installs for a package's command."""
    return bool(re.search(r"/bin/[\w-]+$", file))
