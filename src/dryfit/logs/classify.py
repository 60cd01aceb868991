"""Turn an error into `ErrorFacts`, from its message or else from the code that raised it."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence

from dryfit.evidence import messages
from dryfit.evidence.graph import ANY
from dryfit.evidence.log import ErrorFacts, Frame
from dryfit.logs import context, size_checks, templates
from dryfit.logs.wordings import facts_in

# Messages that are about shapes in some places only.
_UNDECODABLE = r"pickled|file signature|truncated file"
_UNLIKE = r"be cast to the desired output type|expected Tensor as element"
_OF_NOTHING = r"arg is an empty|argument is empty"
_A_NUMBER = r"(float|int)\d*' object is not iterable"
_AMBIGUOUS = re.compile(
    "resize storage|values to unpack|tuple index out of range|No such file|device-side assert"
    f"|{_UNDECODABLE}|{_UNLIKE}|{_OF_NOTHING}|{_A_NUMBER}"
)
_DECODING_ERRORS = ("BadZipFile", "EOFError", "LibsndfileError")
_AMBIGUOUS_ERRORS = ("AssertionError", "KeyError", *_DECODING_ERRORS)
_HAS_FRAMES = re.compile(r"File |-> \d|❱|Assertion `")
_MOST_LINES = 8
_UNPACKING = re.compile(r"values to unpack \(expected (\d{1,3})(?:, got (\d{1,3}))?")
_OF_A_SHAPE = re.compile(r"\.shape\b|\.size\(|\.n?dim\b")
_OF_A_RANK = re.compile(r"\.n?dim\b|\.ndimension\(|len\([\w.]{1,80}\.(?:shape|size\(\))\)")
_EQUAL_LENGTHS = re.compile(r"len ?\(.{1,100}\) ?== ?len ?\(")
_WARNING = templates.Wording(
    "Using a target size ({right}) that is different to the input size ({left})",
    ErrorFacts("loss", "sizes", wants="same"),
)
_SAYS_WRONG = re.compile(r"match|compatible|must|expect|should|cannot|differ", re.IGNORECASE)
_OPERATORS = re.compile(r"[/\\](nn|layers|losses|lax|linen)[/\\]")
_WITHOUT_BATCH = re.compile("Error when checking|Inputs have incompatible shapes|Operands could")
_TARGETS_PLACEHOLDER = re.compile(
    r"for Tensor u?'[\w/]{0,80}(?:label|target|(?<![a-z])y(?![a-z])|Placeholder_\d)", re.IGNORECASE
)
_CLUTTER = re.compile(r"\{\{function_node [^}]{0,300}\}\} ?")
_LOSSES = {
    "ids": r"sparse_(categorical|softmax)|integer_labels",
    "one-hot": r"categorical_crossentropy|softmax_cross_entropy",
    "same": r"binary_cross|sigmoid_cross",
}


def may_concern_shapes(error: str, message: str, lead: str) -> bool:
    """A quick test, so that the frames of most errors need not be read."""
    if error in _AMBIGUOUS_ERRORS or _AMBIGUOUS.search(message) or _may_be_of_sizes(error, message):
        if _HAS_FRAMES.search(lead):
            return True
    return _stated(error, message) is not None


def trimmed_message(error: str, message: str) -> str:
    """The message without whatever the log went on to print."""
    lines, whole = message.split("\n"), _stated(error, message)
    starts = ("\n".join(lines[:count]) for count in range(1, min(len(lines), _MOST_LINES)))
    return _CLUTTER.sub("", next((s for s in starts if _stated(error, s) == whole), message))


def facts_of(error: str, message: str, frames: Sequence[Frame], before: str) -> ErrorFacts | None:
    found = _stated(error, message) or _implied(error, message, frames, before)
    if found is None or (found.is_everyday and not context.shows_a_model(frames, before)):
        return None
    found = _with_batch_axis(_in_loader(_with_warning(found, before), frames), message)
    return _with_loss(_of_targets(found, message), frames, message)


@functools.lru_cache(256)
def _stated(error: str, message: str) -> ErrorFacts | None:
    first_line = message.partition("\n")[0]
    if messages.rules_out_shapes(error, "") or error in ("SyntaxError", "KeyError"):
        return None
    ends_early = first_line != message and messages.rules_out_shapes(error, first_line)
    if found := facts_in(templates.plain(first_line if ends_early else message)):
        return found
    return size_checks.facts_in(error, templates.plain(first_line))


def _may_be_of_sizes(error: str, message: str) -> bool:
    """A looser test, good only for what a framework's layers and operators raise."""
    line = message.partition("\n")[0]
    if len(messages.numbers_in(line)) < 2 or not _SAYS_WRONG.search(line):
        return False
    return messages.mentions_shapes(line) and not messages.rules_out_shapes(error, line)


def is_unmistakable(message: str) -> bool:
    """Whether a text is a shape error even with no error's name before it."""
    found = facts_in(templates.plain(message))
    return found is not None and (found.kind != "other" or found.left is not None)


def _implied(error: str, message: str, frames: Sequence[Frame], before: str) -> ErrorFacts | None:
    if "device-side assert" in message:
        assertions = re.findall(r"Assertion `[^`\n]{0,300}`", before[-8_000:])
        return facts_in(templates.plain(assertions[-1])) if assertions else None
    if not frames:
        return None
    return _by_code(error, message, frames[-1].code) or _by_place(error, message, frames)


def _by_code(error: str, message: str, code: str) -> ErrorFacts | None:
    """Python's own errors, on a line that handles a shape."""
    if (unpacking := _UNPACKING.search(message)) and _OF_A_SHAPE.search(code):
        ranks = (int(unpacking[2]), int(unpacking[1])) if unpacking[2] else None
        return ErrorFacts("index", "rank", ranks=ranks)
    if "tuple index out of range" in message and re.search(r"\.shape\[-?\d\]", code):
        return ErrorFacts("index", "rank")
    if re.search(_A_NUMBER, message) and "squeeze()" in code:
        return ErrorFacts("index", "rank", ranks=(0, 1))
    return _asserted(code) if error == "AssertionError" and code.startswith("assert") else None


def _asserted(code: str) -> ErrorFacts | None:
    if _OF_A_RANK.search(code):
        return ErrorFacts("layer", "rank")
    if _EQUAL_LENGTHS.search(code):
        return ErrorFacts("pairing", "sizes", is_everyday=True)
    return ErrorFacts("other", "unknown") if _OF_A_SHAPE.search(code) else None


def _by_place(error: str, message: str, frames: Sequence[Frame]) -> ErrorFacts | None:
    """Errors whose message says little, but whose frames show what they are about."""
    last = frames[-1]
    if "collate" in last.function or last.file.endswith("collate.py"):
        if "resize storage" in message:
            return ErrorFacts("batch", "sizes")
        if last.owner == "framework" and (error == "KeyError" or re.search(_UNLIKE, message)):
            return ErrorFacts("batch", "keys")
    in_an_operator = last.owner == "framework" and _OPERATORS.search(last.file)
    if in_an_operator and _may_be_of_sizes(error, message):
        return ErrorFacts("other", "unknown")
    if not any(frame.function in ("__getitem__", "generator_py_func") for frame in frames):
        return None
    if error in _DECODING_ERRORS or re.search(_UNDECODABLE, message):
        return ErrorFacts("other", "unreadable")
    if re.search(_OF_NOTHING, message):
        return ErrorFacts("other", "empty")
    partner = re.search(r"No such file.{0,300}(mask|label|annot)", message, re.IGNORECASE)
    return ErrorFacts("pairing", "missing") if partner else None


def _with_warning(found: ErrorFacts, before: str) -> ErrorFacts:
    """PyTorch's losses name both shapes in a warning, and then fail naming one axis."""
    if found.kind != "elementwise" or found.left is not None or found.sizes is None:
        return found
    warning = templates.plain(before[max(before.rfind("Using a target size"), 0) :][:300])
    whole = _WARNING.read(warning)
    fits = whole is not None and set(found.sizes) <= {*(whole.left or ()), *(whole.right or ())}
    return whole if whole and fits else found


def _in_loader(found: ErrorFacts, frames: Sequence[Frame]) -> ErrorFacts:
    """Old releases of PyTorch stack samples with `cat`, and report an axis of the batch."""
    if found.kind != "join" or not any("collate" in frame.function for frame in frames[-2:]):
        return found
    return dataclasses.replace(found, kind="batch", joined=None, axis=None)


def _with_batch_axis(found: ErrorFacts, message: str) -> ErrorFacts:
    """Keras leaves the batch axis out of some of the shapes that it compares."""
    left, right = found.left, found.right
    if not _WITHOUT_BATCH.search(message) or not left or not right or ANY in (left[0], right[0]):
        return found
    return dataclasses.replace(found, left=(ANY, *left), right=(ANY, *right))


def _of_targets(found: ErrorFacts, message: str) -> ErrorFacts:
    """TensorFlow 1 feeds the targets as it feeds the inputs. The placeholder's name tells which."""
    if not _TARGETS_PLACEHOLDER.search(message) or not found.right:
        return found
    if "Placeholder_" in message and len(found.right) > 2:
        return found  # unnamed, and more like a second input
    ranks = found.ranks and (found.ranks[1], found.ranks[0])
    return ErrorFacts("loss", "sizes", left=found.right, right=found.left, ranks=ranks)


def _with_loss(found: ErrorFacts, frames: Sequence[Frame], message: str) -> ErrorFacts:
    """Which loss it was shows in the frames."""
    if found.wants or found.kind not in ("loss", "elementwise", "other", "index"):
        return found
    names = " ".join([*(f"{frame.function} {frame.code}" for frame in frames[-8:]), message])
    wants = next((wants for wants, sign in _LOSSES.items() if re.search(sign, names)), "")
    if found.kind == "index" and wants == "ids" and found.ranks and len(set(found.ranks)) > 1:
        return ErrorFacts("loss", "rank", ranks=(found.ranks[1], found.ranks[0]), wants=wants)
    operation = found.operation or ("the binary loss" if wants == "same" else "")
    return dataclasses.replace(found, wants=wants, operation=operation)
