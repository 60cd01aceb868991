"""Read a size check whose wording is not known, by the words that such checks share.

Libraries and scripts word their own checks in thousands of ways. A message counts if it names a
size of data and says that the size is wrong. Its numbers are taken where their roles are plain.
"""

from __future__ import annotations

import re
from typing import Any

from dryfit.evidence import messages
from dryfit.evidence.graph import OpKind, Shape
from dryfit.evidence.log import MODELS_INPUT, ErrorFacts, Problem


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# A tensor prints its shape inside errors of every kind.
_PRINTED_TENSOR = re.compile(
    r"\w{0,12}Tensor\(\w{0,8}=?[^\s(),]{1,300}, shape=\([^()]{0,200}\)[^()]{0,200}\)"
    r"|<(?:tf\.|Keras)\w{1,20}:? [^<>]{0,400}>|Traced<[^<>]{0,200}>"
)
_COUNTED = (
    r"(?:samples|examples|features|channels|columns|rows|classes|labels|targets|outputs?|elements"
    r"|tokens|patches|frames|images|masks|boxes|points|keypoints|arrays?|weights?|texts|values)\b"
)
_OF_AN_ARRAY = _words(
    r"shape|dimension|(?<![a-z])n?dims?\b|channel|broadcast(?:able|ed)|resolution"
    rf"|(?:batch|spatial|image|tensor|input|hidden)[ _]size|seq(?:uence)?[ _]len|\bn_{_COUNTED}"
    rf"|(?:numbers? of|num_|as many|\d) ?(?:\w{{1,20}} ){{0,2}}{_COUNTED}"
)
# Files, strings and clusters have sizes and ranks too, so these need a word for data beside them.
_OF_ANYTHING = _words(r"size|length|(?<![a-z])len\b|\brank\b(?! ?\d)|\bwidth|\bheight|\baxis\b")
_DATA = _words(
    r"tensor|array|matri[xc]|vector|input|output|image|mask|label|target|pred|feature|logit"
    rf"|token|batch|attn|attention|embed|hidden|latent|\by_|\b[xy]\b|index|{_COUNTED}"
)
_DISAGREES = _words(
    r"mismatch|(?:n[o']?t|must|should|to) (?:\w{1,12} )?(?:match|agree|align|line up|correspond)"
    r"|\bsame\b|differ|inconsistent|not consistent|(?:in|not )compatible|\b(?:un)?equal\b|!="
    r"|as many|divisible|multiple of|wrong|incorrect|\bvs\b|varying"
)
_MISMATCH = _words(r"match|\bsame\b|compatible")
_DEMANDS = _words(
    r"must|expect|should|cannot|can not|\bonly\b|requir|need|\bbut\b|invalid|exceed|\bnot\b|\bbad\b"
)
_AXES = _words(
    r"\b([0-6])(?:-?D\b|[- ]dim(?:ension(?:al|s)?|s)?\b)"
    r"|\b(?:(?:have|be|is|of) rank|rank (?:of|is)|ndim)[ =]([0-6])\b"
)
_NUMBER_OF_AXES = _words(r"number of (?:dimensions|dims|axes)|\bndim\b|(?:two|three)[- ]dim")
# How an argument's type or range is checked.
_OF_AN_ARGUMENT = _words(
    r"(?:be|is not|not) (?:an? |strictly |either |of type )?"
    r"(?:positive|negative|non-negative|int\b|integer|float|bool|str\b|string|tuple|list|dict"
    r"|instance|one of|callable|provided|specified|passed|given|set\b|used|None)"
    r"|(?:at least|at most|(?:great|larg|small)er than|less than|[<>]=?|between|either) \[?-?\d+\b"
)
_NOT_OF_DATA = _words(
    r"(?:provide|specify|pass) (?:both|either|exactly)|same time|<class |\bbytes\b|world.size"
    r"|C header|file (?:should|size)|content.length|\bgpus?\b|\bdevices?\b|\bprocess(?:es)?\b"
    r"|deprecated|install|\bversion\b|param(?:eter)? group|size and stride"
)
_NO_CHECK = re.compile(r"OS|IO|HTTP|Connection|Timeout|Decode|Unicode|[Pp]ickl|NotImplemented")

_WANTED = _words(r"expect|should|must|requir|supposed")
_GIVEN = _words(r"\b(?:got|found|received|but (?:is|has|was|are)|given)\b")
_NUMBER = re.compile(r"(?<![\w.:/\[-])\d{1,18}(?![\w/]|[.:]\d)")
_NUMBER_IN_BRACKETS = re.compile(r"\((\d{1,18})\)")  # which is no shape
_VERSUS = re.compile(r"(\d{1,18}) (?:vs\.?|!=) (\d{1,18})")
# What is measured says what kind of check it is. The first that fits counts.
_KINDS: tuple[tuple[re.Pattern[str], OpKind, Problem], ...] = (
    (_words(r"checkpoint|saved|pretrained|state.dict"), "checkpoint", "sizes"),
    (
        _words(r"\b(?:in|of|within) (?:a|the|one) batch|stacked|\ball .{0,40} same"),
        "batch",
        "sizes",
    ),
    (_words(r"(?:length|seq.len|tokens).{0,80}(?:exceed|longer than|maximum)"), "lookup", "range"),
    (
        _words(
            r"(?:label|target|y_true).{0,60}(?:pred|logit|output|y_score|y_prob)"
            r"|(?:pred|logit|output|y_score|y_prob).{0,60}(?:label|target|y_true)"
        ),
        "loss",
        "sizes",
    ),
    (
        _words(r"(?:number of|n_|num_|\d ) ?(?:input )?(?:features?|columns)|channel"),
        "layer",
        "sizes",
    ),
    (_words(r"(?:image|input|height|width).{0,60}(?:divisible|multiple of)"), "layer", "sizes"),
    (_words(r"divisible|multiple of"), "reshape", "count"),
    (_words(r"as many|(?:same|equal) (?:length|number)|(?:number|length) of"), "pairing", "sizes"),
)


def facts_in(error: str, line: str) -> ErrorFacts | None:
    """`line` is as `templates.plain` gives it."""
    if _NO_CHECK.search(error) or messages.rules_out_shapes(error, line):
        return None
    line = _NUMBER_IN_BRACKETS.sub(r"\1", _PRINTED_TENSOR.sub("it", line))
    axes = [int(first or second) for first, second in _AXES.findall(line)]
    of_data = _DATA.search(line) and (axes or _OF_ANYTHING.search(line))
    if not (of_data or _OF_AN_ARRAY.search(line)) or _NOT_OF_DATA.search(line):
        return None
    shapes, numbers = messages.shapes_in(line), [int(n) for n in _NUMBER.findall(line)]
    gives_sizes = shapes or axes or numbers[1:] or re.search(r"(?:of|have|invalid) shape", line)
    demands = gives_sizes and _DEMANDS.search(line)
    if not _DISAGREES.search(line) and not demands:
        return None
    if _OF_AN_ARGUMENT.search(line) and not (shapes or axes or _MISMATCH.search(line)):
        return None
    if axes or _NUMBER_OF_AXES.search(line):
        return ErrorFacts("layer", "rank", is_loose=True)
    return _of_sizes(line, shapes, numbers)


def _of_sizes(line: str, shapes: list[Shape], numbers: list[int]) -> ErrorFacts:
    known: dict[str, Any] = {"is_loose": True}
    wanted, given = _WANTED.search(line), _GIVEN.search(line)
    wanted_first = bool(wanted and given and wanted.start() < given.start())
    order = -1 if wanted_first else 1
    if len(shapes) == 2 and shapes[0] != shapes[1]:
        left, right = shapes[::order]
        known |= {"left": left, "right": right, "ranks": (len(left), len(right))}
    elif versus := _VERSUS.search(line):
        known["sizes"] = (int(versus[1]), int(versus[2]))
    elif not shapes and len(set(numbers)) == len(numbers) == 2:
        known["sizes"] = tuple(numbers[::order])
    for sign, kind, problem in _KINDS:
        if sign.search(line):
            if kind == "layer":
                known["operation"] = MODELS_INPUT
            elif kind in ("lookup", "loss", "reshape"):
                known.pop("sizes", None)  # they may be of any axis, and in either order
            return ErrorFacts(kind, problem, **known)
    if "left" in known:
        return ErrorFacts("layer" if wanted_first else "other", "sizes", **known)
    return ErrorFacts("other", "unknown", is_loose=True)
