"""The facts in an error's text: whether it concerns shapes, and the numbers in it."""

from __future__ import annotations

import re

from dryfit.evidence.graph import ANY, Shape

_LONGEST = 4000
_SIZE = r"(?:-?\d+|None|newaxis|\?)"
_SHAPE = re.compile(rf"[(\[]\s*({_SIZE}(?:\s*,\s*{_SIZE}){{0,15}})\s*,?\s*[)\]]")
# Frameworks append tracebacks, node names and argument dumps, which say "shape" of any error.
_APPENDIX = re.compile(
    r"Arguments received by|Call arguments received|Source Location Trace|\[\[\{\{node|\[Op:"
)
_CLUTTER = re.compile(
    r"^\s*(File \"|Traceback \(|Detected at node|Graph execution error|in user code).*$"
    r"|Error in user-defined function passed to \S+ transformation with iterator: \S+"
    r"|^ {4}.*$|\{\{function_node [^}]*\}\}|\x1b\[[0-9;]*m|^\s*Exception encountered when .*$",
    re.MULTILINE,
)
_ABOUT_SHAPES = re.compile(
    r"shape|(\b|_)n?dims?\b|dimension|\brank\b|broadcast|\bsizes?\b|batch_size|_sizes?\b"
    r"|\baxis\b|\baxes\b|channels?\b|\b\dD\b|\b\d-D\b|\d+ elements|cardinality|number of samples"
    r"|numbers of samples|out of (bounds|range)|valid range|is not in \[|num_classes"
    r"|class values|empty (sequence|tensor)|zero-size|length|\d+ features|\bdepth\b|multi-target"
    r"|\bscalars\b|must be a (vector|matrix)|parse serialized Example|Expect \d+ fields"
    r"|(number of|as many) (\w+ )?(features|columns|classes|labels|images|masks|patches|tokens)"
    r"|\bn_features|tokens do not match|\d+ columns|(must|should|not) (be )?(evenly )?divisible",
    re.IGNORECASE,
)
# As an assertion of TensorFlow prints its operand.
_PRINTED_TENSOR = re.compile(r"\(shape=\([^()]*\) dtype=\w+\)")
_NOT_ABOUT_SHAPES = re.compile(
    r"out of memory|allocate|\bOOM\b|^(list|tuple|string|deque) (assignment )?index"
    r"|unexpected keyword|positional argument|has no attribute|is not defined"
    r"|same dtype|scalar type|same device|not implemented for|No such file"
    r"|should be a positive integer|inplace operation|TracerArrayConversion|traced array",
    re.IGNORECASE,
)
_NEVER_SHAPES = frozenset(
    "AttributeError FileNotFoundError ImportError KeyboardInterrupt MemoryError NameError "
    "ModuleNotFoundError OutOfMemoryError PermissionError ResourceExhaustedError".split()
)


def gist(message: str) -> str:
    """The message without the tracebacks and argument dumps around it, on one line."""
    text = _APPENDIX.split(message)[0]
    lines = [line.strip() for line in _CLUTTER.sub("", text).splitlines()]
    lines = [line for n, line in enumerate(lines) if not any(line in old for old in lines[:n][:50])]
    return (" ".join(filter(None, lines)) or " ".join(text.split()[-60:]))[:_LONGEST]


def rules_out_shapes(error: str, message: str) -> bool:
    return error in _NEVER_SHAPES or bool(_NOT_ABOUT_SHAPES.search(message))


def mentions_shapes(message: str) -> bool:
    return bool(_ABOUT_SHAPES.search(_PRINTED_TENSOR.sub("", message)))


def says_shapes(error: str, message: str) -> bool:
    return mentions_shapes(message) and not rules_out_shapes(error, message)


def parts_expected(message: str) -> int:
    """The number of names that something could not be unpacked into, or 0."""
    match = re.search(r"values to unpack \(expected (\d{1,9})", message)
    return int(match[1]) if match else 0


def shapes_in(message: str) -> list[Shape]:
    return [
        tuple(int(size) if size.strip()[-1].isdigit() else ANY for size in match[1].split(","))
        for match in _SHAPE.finditer(message)
    ]


def numbers_in(message: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?<![\d.])\d{1,18}(?!\.?\d)", message)]
