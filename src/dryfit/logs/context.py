"""Find out when an error came, and in what part of the run, from the text around it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dryfit.evidence.log import ErrorFacts, Frame
from dryfit.evidence.run import Stage

_PHASES = {
    "load": r"load_state_dict|load_weights|load_model|from_checkpoint|from_pretrained|set_weights"
    r"|\brestore\b",
    "validation": r"\beval(uate|uation_loop)?\b|\bvalid(ate|ation_step)\b|test_(step|on_batch)",
    "predict": r"\bpredict(_step|_on_batch)?\b",
    "train": r"\bfit(_generator)?\b|\btrain(_step|ing_step|_on_batch|_one_epoch|_epoch)?\(",
    "build": r"compute_output_(shape|spec)|compute_\w+_output_shape|symbolic_call|_maybe_build\(",
}
_STEP = re.compile(
    r"\b(?:global_step|step|iter(?:ation)?|batch)[ :=#\[]{1,4}(\d{1,9})\b"
    r"|(?<![\d/])(\d{1,9})/\d{1,9} {1,3}(?:\[[\d=.>]|━)",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"\bepoch[ :=#\[]{1,4}(\d{1,6})\b", re.IGNORECASE)
_BATCH_SIZE = re.compile(r"batch[_ -]?size['\"]? ?(?:=|:|is|of) ?(\d{1,6})\b", re.IGNORECASE)
_NODE = re.compile(r"(?:\{\{node |\[\[ ?[Nn]ode:? |Detected at node '?| for ')([\w./-]{1,300})")
_OPERATION = re.compile(r"\[Op:([A-Z]\w{0,60})")
_LAYER = re.compile(
    r"(?:when calling(?: layer)?|of layer|with layer|for parameter) ['\"]?([\w.]{1,80})"
)
_RECENT = 3_000
_OF_A_MODEL = re.compile(
    r"torch|tensorflow|keras|jax|flax|sklearn|transformers|train|model|epoch|batch|dataset|loader"
    r"|__getitem__|collate|forward|loss|label|target|class|one_?hot|categorical|eye\(|embed|vocab"
    r"|token|mask|box|anchor|logit|pred|sample|(?<![a-z])(?:y|fit|eval|iou)(?![a-z])",
    re.IGNORECASE,
)


def shows_a_model(frames: Sequence[Frame], before: str) -> bool:
    """Whether anything suggests that the program trains or runs a model."""
    # The lines of NumPy and pandas have these words in them whoever calls them.
    theirs = (f for f in frames if not re.search(r"[/\\](?:numpy|pandas)[/\\]", f.file))
    text = " ".join(f"{frame.file} {frame.function} {frame.code}" for frame in theirs)
    return bool(_OF_A_MODEL.search(text)) or progress_before(before) != (None, None)


def phase_of(frames: Sequence[Frame]) -> str | None:
    calls = " ".join(
        f"{frame.function}( {frame.code if frame.owner == 'user' else ''}" for frame in frames
    )
    return next((phase for phase, sign in _PHASES.items() if re.search(sign, calls)), None)


def stage_of(frames: Sequence[Frame], facts: ErrorFacts, text: str) -> Stage:
    places = " ".join(f"{frame.file}:{frame.function}" for frame in frames).replace("\\", "/")
    if "collate" in places or facts.operation == "batch":
        return "batching"
    reads = re.search(r"/fetch\.py|generator_py_func|data_adapter\.py:get_\w+_iterator", places)
    # Tensors and data frames have a `__getitem__` too, which is no data set's.
    gets = any(f.function == "__getitem__" and f.owner == "user" for f in frames)
    in_pipeline = re.search(r"IteratorGetNext\w*(?:_device|\] name)|MapDataset|Iterator::", text)
    return "sample" if reads or gets or in_pipeline else "outside"


def progress_before(before: str) -> tuple[int | None, int | None]:
    """The last epoch and step that were logged."""
    opening = before.rfind("Traceback (most")
    logged = (before[:opening] if opening >= 0 else before)[-_RECENT:]
    logged = "\n".join(line for line in logged.split("\n") if not line.startswith("    "))
    epochs, steps = list(_EPOCH.finditer(logged)), list(_STEP.finditer(logged))
    step = steps[-1] if steps else None
    if step and epochs and "\n" in logged[step.end() : epochs[-1].start()]:
        step = None  # it belongs to the epoch before
    return int(epochs[-1][1]) if epochs else None, int(step[1] or step[2]) if step else None


def batch_size_in(text: str) -> int | None:
    """A batch of one is left out: people mention it as what does work."""
    sizes = {int(size) for size in _BATCH_SIZE.findall(text)} - {0, 1}
    return sizes.pop() if len(sizes) == 1 else None


def node_in(text: str) -> str:
    found = _NODE.search(text) or _OPERATION.search(text)
    return found[1] if found else ""


def layer_in(text: str) -> str:
    names = _LAYER.findall(text)
    return str(names[-1]).removesuffix(".call").rstrip(".") if names else ""
