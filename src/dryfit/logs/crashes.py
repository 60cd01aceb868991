"""Gather a log's shape errors, and fold their repeats."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable

from dryfit.evidence.log import Crash, ErrorFacts
from dryfit.logs import classify, context, known_bugs, tracebacks
from dryfit.logs.errors import Error, errors_in, is_introduction

_MOST_CRASHES = 5
_MOST_VARIANTS = 4
# Reading a traceback costs a hundred times more than counting it.
_READS_OF_ONE_WORDING = 12
_MOST_WORDINGS = 2_000
_DIGITS = str.maketrans("", "", "0123456789")
_SHORT_PASTE = 2_000


class Log:
    """What has been found so far. Its size does not depend on the log's."""

    def __init__(self) -> None:
        self.crashes: list[Crash] = []
        self.left_out = 0  # shape errors beyond the most that are kept
        self.other: tuple[str, str] | None = None  # the last error that is not about shapes
        self._latest: int | None = None  # the crash that the error before was folded into
        # For each error's text without its numbers: how often it was read, and its crash.
        self._wordings: dict[tuple[str, str], tuple[int, int | None]] = {}
        self._repeats: Counter[int] = Counter()

    def read(self, blocks: Iterable[str]) -> None:
        blocks = iter(blocks)
        first = next(blocks, "")
        for error in errors_in(itertools.chain([first], blocks)):
            self._take(error)
        if not self._wordings and len(first) <= _SHORT_PASTE:
            self._read_paste(first)
        for index, repeats in self._repeats.items():
            crash = self.crashes[index]
            self.crashes[index] = dataclasses.replace(crash, count=crash.count + repeats)

    def _read_paste(self, text: str) -> None:
        """A short text with no error's name in it may end in the message alone."""
        above, _, last = text.strip().rpartition("\n")
        for error in (*errors_in([f"{above}\nError: {last}"]), *errors_in([f"Error: {text}"])):
            if not self.crashes and classify.is_unmistakable(error.message):
                self._take(error)

    def _take(self, error: Error) -> None:
        first_line = error.message.partition("\n")[0]
        said = error.message if is_introduction(first_line) else first_line
        wording = (error.name, said.translate(_DIGITS))
        reads, crash_index = self._wordings.get(wording, (0, None))
        if reads < _READS_OF_ONE_WORDING:
            crash = self._crash_of(error)
            crash_index = self._fold(crash, error) if crash else None
            if len(self._wordings) >= _MOST_WORDINGS:
                self._wordings.clear()
            self._wordings[wording] = (reads + 1, crash_index)
        elif crash_index is not None:
            self._repeats[crash_index] += 1
        self._latest = crash_index
        if crash_index is None and not tracebacks.is_wrapper(error.message):
            self.other = (error.name, first_line)

    def _crash_of(self, error: Error) -> Crash | None:
        if not classify.may_concern_shapes(error.name, error.message, error.lead):
            return None
        frames = tracebacks.frames_of(error)
        facts = classify.facts_of(error.name, error.message, frames, error.before)
        if facts is None:
            return None
        epoch, step = context.progress_before(error.before)
        whole = error.before[-300:].rpartition("\n")[2] + error.after
        crash = Crash(
            error.name,
            classify.trimmed_message(error.name, error.message),
            facts,
            frames,
            node=context.node_in(error.after),
            layer=context.layer_in(error.message),
            stage=context.stage_of(frames, facts, whole[:2_000]),
            phase=context.phase_of(frames),
            epoch=epoch,
            step=step,
            rank=error.rank,
            batch_size=context.batch_size_in(error.before),
        )
        return dataclasses.replace(
            crash, bugs=known_bugs.matching(crash, error.before + error.after)
        )

    def _fold(self, crash: Crash, error: Error) -> int | None:
        if self._latest is not None and tracebacks.is_chained(error):
            self.crashes[self._latest] = _merged(self.crashes[self._latest], crash, retold=True)
            return self._latest
        for index, known in enumerate(self.crashes):
            if _is_repeat(known, crash):
                self.crashes[index] = _merged(known, crash)
                return index
        if len(self.crashes) == _MOST_CRASHES:
            # The last error is the one that ended the run, so it is always kept.
            self.left_out += 1
            self.crashes.pop()
            self._repeats.pop(_MOST_CRASHES - 1, None)
            self._wordings.clear()
        self.crashes.append(crash)
        return len(self.crashes) - 1


def _numbers(facts: ErrorFacts) -> frozenset[object]:
    """What disagrees, whichever side it is on. Empty where the message does not say."""
    left, right = facts.left, facts.right
    if left and right and len(left) == len(right):
        return frozenset(
            frozenset(pair) for pair in zip(left, right, strict=True) if pair[0] != pair[1]
        )
    return frozenset({left, right, *(facts.sizes or ()), facts.ranks} - {None})


def _is_repeat(known: Crash, crash: Crash) -> bool:
    first, second = known.facts, crash.facts
    if (first.kind, first.problem) != (second.kind, second.problem):
        return False
    if first.kind == "layer" and first.operation != second.operation:
        return False
    if _numbers(first) == _numbers(second) or not _numbers(first) or not _numbers(second):
        return True
    if known.node and crash.node:
        return known.node == crash.node
    # People paste their own copies of one fault under each other, from other folders.
    one, other = known.site, crash.site
    return not one or not other or (one.function, one.code) == (other.function, other.code)


def _merged(known: Crash, crash: Crash, *, retold: bool = False) -> Crash:
    """TensorFlow prints one error several times, each time with a part of what is known."""
    told, told_again = _numbers(known.facts), _numbers(crash.facts)
    is_same = retold or told == told_again or not told or not told_again
    variants = known.variants
    if not is_same and told_again not in map(_numbers, variants):
        variants = (*variants, crash.facts)[:_MOST_VARIANTS]
    merged = dataclasses.replace(
        known,
        count=known.count + (not retold),
        variants=variants,
        bugs=tuple(dict.fromkeys((*known.bugs, *crash.bugs))),
    )
    if not is_same and known.site is not None:
        return merged
    if told_again and (not told or (retold and known.facts.kind == crash.facts.kind)):
        merged = dataclasses.replace(merged, facts=crash.facts, message=crash.message)
    if known.error.startswith(("INVALID", "Invalid ")) or known.error in ("Error", "Assertion"):
        merged = dataclasses.replace(merged, error=crash.error, message=crash.message)
    outer = [frame for frame in crash.frames if frame not in known.frames]
    is_deeper = known.site is None or (crash.site in outer and known.site in crash.frames)
    return dataclasses.replace(
        merged,
        frames=((*known.frames, *crash.frames) if is_deeper else (*outer, *known.frames))[-300:],
        node=known.node or crash.node,
        stage=crash.stage if known.stage == "outside" else known.stage,
        phase=known.phase or crash.phase,
    )
